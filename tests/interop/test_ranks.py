"""Several ranks, under each launcher, give the result of one process."""

import json
import random
import shutil

import pytest
from harness import HONE, assert_close, evaluate, random_text, write_rows
from launching import TOLERANCE, Training, mpirun, run, torchrun, words_of

SHARDS = ["none", "optimizer", "full"]


@pytest.fixture
def training_of(tiny_model, dataset, tmp_path):
    def make(mode, family="llama2", **options):
        dropout = {"lora_dropout": 0.1} if "lora" in mode else {}
        return Training(tiny_model(family), dataset, tmp_path, mode=mode, **dropout, **options)

    return make


@pytest.mark.parametrize(
    ("mode", "family"), [("lora", "llama3"), ("qlora", "qwen3"), ("full", "llama2"), ("full", "deepseek_v2")]
)
def test_each_sharding_gives_the_losses_and_weights_of_one_process(training_of, tmp_path, mode, family):
    generator = random.Random(1)
    rows = [
        {"prompt": random_text(generator, 3), "completion": random_text(generator, 1 + i)} for i in range(29)
    ]
    training = training_of(mode, family, eval_split=4)
    training.options["dataset"] = write_rows(tmp_path / "more.jsonl", rows)  # in steps of 12, 12 and 1
    run(training.command("one", per_device_train_batch_size=12))
    for ranks, batch, accumulation in [(2, 2, 3), (3, 2, 2), (4, 3, 1)]:
        sizes = {"per_device_train_batch_size": batch, "gradient_accumulation_steps": accumulation}
        for shard in SHARDS:
            run([*mpirun(ranks), *training.command(f"{shard}-{ranks}", shard=shard, **sizes)])
            training.assert_same(f"{shard}-{ranks}", "one")


def test_every_launcher_gives_the_same_result_and_prints_it_once(training_of):
    training = training_of("pretrain", "gpt2")
    run(training.command("one"))
    launches = {"mpich": (mpirun(2, "mpich"), {}), "torchrun": (torchrun(2), {}), "itself": ([], {"gpus": 2})}
    for name, (launcher, options) in launches.items():
        command = training.command(name, shard="full", per_device_train_batch_size=3, json=True, **options)
        outcome = run([*launcher, *command])
        assert json.loads(outcome.stdout)["steps"] == 6
        assert outcome.stderr.count("step 6 of 6") == 1 and "over 2 ranks" in outcome.stderr
        training.assert_same(name, "one")


@pytest.mark.parametrize("shard", SHARDS)
def test_sharding_composes_with_recomputation_and_offloading_on_a_simulated_gpu(training_of, shard):
    training = training_of("qlora", max_steps=2, device="sim:gfx1030")
    run(training.command("one"))
    savings = {"recompute": "full", "offload": "all", "per_device_train_batch_size": 3}
    run([*mpirun(2), *training.command("two", shard=shard, **savings)])
    training.assert_same("two", "one")


@pytest.mark.parametrize(("mode", "shard"), [("full", "full"), ("lora", "optimizer"), ("full", "none")])
def test_a_checkpoint_of_all_ranks_resumes_on_any_number_with_the_same_command(training_of, mode, shard):
    training = training_of(mode, lr_scheduler_type="constant", max_steps=7)
    run(training.command("one"))
    for ranks, steps in [(3, 1), (2, 3), (4, 4), (1, 6), (2, 7)]:
        options = {"shard": shard, "per_device_train_batch_size": 2, "max_steps": steps}
        options |= {"save_dtype": "fp16"} if steps < 4 else {}  # and so the exact weights lie in slices
        outcome = run([*mpirun(ranks), *training.command("many", **options), "--resume_from_checkpoint"])
        assert ("keeps its batch of 6" in outcome.stderr) == (ranks != 3)
        assert len(list((training.folder / f"many/checkpoint-{steps}").glob("optimizer*"))) == ranks
    training.assert_same("many", "one")
    changed = training.command("many", per_device_train_batch_size=4, max_steps=9)
    assert "was 6, and is now 4" in run([*changed, "--resume_from_checkpoint"], status=2).stderr


@pytest.mark.parametrize("shard", ["optimizer", "full"])
@pytest.mark.parametrize(
    "options", [{"optim": "adamw_8bit", "save_dtype": "bf16"}, {"master_weights": True, "save_dtype": "fp16"}]
)
def test_a_sharded_run_in_bf16_resumes_to_the_bit(training_of, shard, options):
    training = training_of("full", precision="bf16", shard=shard, save_steps=3, **options)
    training.options |= {"per_device_train_batch_size": 1, "gradient_accumulation_steps": 2}
    run([*mpirun(3), *training.command("unbroken")])
    middle = training.folder / "unbroken/checkpoint-3"
    run([*mpirun(3), *training.command("resumed", resume_from_checkpoint=middle)])
    for name in ("model.safetensors", "checkpoint-6/model.safetensors"):
        expected = (training.folder / "unbroken/model.safetensors").read_bytes()
        assert (training.folder / "resumed" / name).read_bytes() == expected


def test_damage_to_any_ranks_file_is_found(training_of):
    training = training_of("full", shard="full", save_steps=3, per_device_train_batch_size=2)
    run([*mpirun(3), *training.command("sound")])
    for file in (training.folder / "sound/checkpoint-6").glob("optimizer*"):
        copy = shutil.copytree(training.folder / "sound", training.folder / file.stem)
        (copy / "checkpoint-6" / file.name).write_bytes(file.read_bytes()[:-4] + b"\1\2\3\4")
        outcome = run([*mpirun(3), *training.command(file.stem), "--resume_from_checkpoint"])
        assert f"{file.name} does not match" in outcome.stderr and "after step 3" in outcome.stderr


def test_eval_on_sharded_ranks_gives_one_processs_loss(tiny_model, dataset):
    model = tiny_model("llama2")
    options = {"model": model, "dataset": dataset, "device": "cpu", "per_device_eval_batch_size": 2}
    outcome = run([*mpirun(3), HONE, "eval", "--json", "--shard", "full", *words_of(options)])
    assert_close("loss", json.loads(outcome.stdout)["loss"], evaluate(model, dataset), TOLERANCE)


@pytest.mark.parametrize("shard", SHARDS)
def test_the_plan_gives_the_bytes_that_a_rank_takes_and_sends(tiny_model, shard):
    options = {"model": tiny_model("llama2"), "device": "cpu", "mode": "full", "shard": shard, "json": True}
    options |= {"gradient_accumulation_steps": 3, "max_seq_length": 32, "max_steps": 2}
    plan = json.loads(run([HONE, "plan", "--world_size", "3", *words_of(options)]).stdout)
    timed = json.loads(run([*mpirun(3), HONE, "bench", *words_of(options)]).stdout)
    for field in ("world_size", "device_bytes", "sent_bytes"):
        assert timed[field] == plan[field] > 0
