"""SDXL and FLUX against diffusers: each part, the loss, the gradients, samples and files."""

import json
import shutil
import subprocess

import diffusers
import numpy as np
import pytest
import torch
from conftest import ONE_HUGE_STEP, RATE
from harness import HONE, IN_FP32, assert_close, evaluate, hone, inspect, relative_error, saved_tensors, train
from launching import mpirun, run, words_of
from peft import LoraConfig, get_peft_model_state_dict
from PIL import Image
from pipelines import (
    SIDE,
    T5_LENGTH,
    denoiser_of,
    drawn,
    encoded_caption,
    encoded_picture,
    key_of,
    make_pipeline,
    mean_loss,
)
from safetensors.torch import load_file

KINDS = ["sdxl", "flux"]
FIRST_STEP = key_of("steps", 0, 0)
A_FEW_STEPS = {"max_steps": 3, "learning_rate": 1e-2, "per_device_train_batch_size": 2}
SHAPES = [(32, 32), (67, 39), (50, 47), (24, 44), (33, 35)]
CAPTIONS = ["a red fox", "two boats!", "a much longer caption than CLIP reads", "moon", "a red fox"]

pytestmark = pytest.mark.filterwarnings("ignore:::(peft|diffusers).*")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/hone/encodings"


@pytest.fixture
def pictures(tmp_path):
    folder, generator = tmp_path / "pictures", np.random.default_rng(0)
    folder.mkdir()
    for i, (shape, caption) in enumerate(zip(SHAPES, CAPTIONS, strict=True)):
        Image.fromarray(generator.integers(256, size=(*shape[::-1], 3), dtype=np.uint8)).save(
            folder / f"{i}.png"
        )
        (folder / f"{i}.txt").write_text(caption)
    return folder


@pytest.fixture
def tiny(tmp_path, pictures):
    """Gives the pipeline, its folder, the options that every command takes, and the rows."""

    def write(kind, **scheduler):
        pipeline, folder = make_pipeline(kind, **scheduler), tmp_path / kind
        pipeline.save_pretrained(folder)
        options = {"resolution": SIDE} | ({"max_seq_length": T5_LENGTH} if kind == "flux" else {})
        return pipeline, folder, options, inspect(folder, pictures, **options)

    return write


def refusal_of(*words):
    outcome = subprocess.run([HONE, *map(str, words)], capture_output=True, text=True, check=False)
    assert outcome.returncode == 2, outcome.stderr
    return outcome.stderr


def assert_same_picture(file, theirs):
    ours, theirs = np.array(Image.open(file), dtype=int), np.array(theirs, dtype=int)
    assert theirs.std() > 20 and ((theirs > 0) & (theirs < 255)).mean() > 0.3
    assert np.abs(ours - theirs).max() <= 1 and (ours != theirs).mean() < 0.02


def test_pictures_go_to_the_nearest_bucket_and_cut_captions_are_told(tiny):
    rows = tiny("sdxl")[-1]
    assert [row["bucket"] for row in rows] == [[32, 32], [40, 24], [32, 32], [24, 40], [32, 32]]
    assert [row["scaled"] for row in rows] == [[32, 32], [41, 24], [34, 32], [24, 44], [32, 34]]
    assert [row["cut"] for row in rows] == [False, False, True, False, False]


@pytest.mark.parametrize("kind", KINDS)
def test_the_encoders_and_the_loss_are_diffusers(kind, tiny, pictures, cache):
    pipeline, folder, options, rows = tiny(kind)
    assert_close(
        "loss", evaluate(folder, pictures, **options), mean_loss(pipeline, rows, key_of("evaluation")), 1e-5
    )
    ours = [load_file(file)["values"] for file in cache.iterdir()]
    for row in rows:
        text, pooled = encoded_caption(pipeline, row["caption"])
        texts = (
            [pooled, text]
            if kind == "flux"
            else [text[..., :8], torch.cat([text[..., 8:].flatten(), pooled[0]])]
        )
        for theirs in map(
            torch.flatten, [encoded_picture(pipeline, row).parameters.permute(0, 2, 3, 1), *texts]
        ):
            assert min(relative_error(one, theirs) for one in ours if one.shape == theirs.shape) < 1e-5


@pytest.mark.parametrize(
    ("kind", "scheduler", "recipe", "savings"),
    [
        ("sdxl", {}, {}, {}),
        (
            "sdxl",
            {"prediction_type": "v_prediction", "rescale_betas_zero_snr": True},
            {"snr_gamma": 0.5},
            {"recompute": "full"},
        ),
        ("flux", {}, {}, {}),
        ("flux", {}, {"timestep_shift": 2.5, "guidance_scale": 1.0}, {"recompute": "full", "offload": "all"}),
    ],
)
def test_every_gradient_is_diffusers(kind, scheduler, recipe, savings, tiny, pictures, tmp_path):
    pipeline, folder, options, rows = tiny(kind, **scheduler)
    denoiser = denoiser_of(pipeline).requires_grad_(True)
    loss = mean_loss(pipeline, rows, FIRST_STEP, **recipe)
    loss.backward()
    (step,) = train(
        folder, pictures, tmp_path / "output", mode="full", **ONE_HUGE_STEP, **options, **recipe, **savings
    )
    assert_close("loss", step["loss"], loss, 1e-5)
    after = dict(
        denoiser_of(diffusers.DiffusionPipeline.from_pretrained(tmp_path / "output")).named_parameters()
    )
    named = dict(denoiser.named_parameters())
    assert_close(
        "gradients",
        {name: (p - after[name]) / RATE for name, p in named.items()},
        {name: p.grad for name, p in named.items()},
    )


@pytest.mark.parametrize("kind", KINDS)
def test_an_adapter_of_diffusers_has_its_gradients(kind, tiny, pictures, tmp_path):
    pipeline, folder, options, rows = tiny(kind)
    denoiser, part = denoiser_of(pipeline), "transformer" if kind == "flux" else "unet"
    ranks = {"to_k": 2}
    targets = ["to_q", "to_k", "to_out.0", "ff.net.2", "proj_out"]
    denoiser.add_adapter(
        LoraConfig(
            r=3,
            lora_alpha=3,
            rank_pattern=ranks,
            alpha_pattern=ranks,
            target_modules=targets,
            init_lora_weights=False,
        )
    )
    pipeline.save_lora_weights(
        tmp_path / "start", **{f"{part}_lora_layers": get_peft_model_state_dict(denoiser)}
    )
    recipe = {"snr_gamma": 0.5} if kind == "sdxl" else {}
    mean_loss(pipeline, rows, FIRST_STEP, **recipe).backward()
    sizes = {"per_device_train_batch_size": 2, "gradient_accumulation_steps": 3}
    train(
        folder,
        pictures,
        tmp_path / "output",
        adapter=tmp_path / "start",
        **ONE_HUGE_STEP,
        **options,
        **recipe,
        **sizes,
    )
    before, after = saved_tensors(tmp_path / "start"), saved_tensors(tmp_path / "output")
    theirs = {
        f"{part}.{name}".replace(".default", ""): p.grad
        for name, p in denoiser.named_parameters()
        if p.requires_grad
    }
    assert_close("gradients", {name: (before[name] - after[name]) / RATE for name in before}, theirs)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("targets", ["all-linear", "to_q,to_v,to_out.0"])
def test_diffusers_loads_our_adapter_and_gets_our_loss(kind, targets, tiny, pictures, tmp_path):
    pipeline, folder, options, rows = tiny(kind)
    adapter = tmp_path / "adapter"
    train(
        folder,
        pictures,
        adapter,
        lora_r=3,
        lora_alpha=7,
        lora_target_modules=targets,
        **A_FEW_STEPS,
        **options,
    )
    plain = mean_loss(pipeline, rows, key_of("evaluation"))
    pipeline.load_lora_weights(adapter, adapter_name="ours")
    loaded = get_peft_model_state_dict(denoiser_of(pipeline), adapter_name="ours")
    assert_close(
        "weights", {name.partition(".")[2]: t for name, t in saved_tensors(adapter).items()}, loaded, 0
    )
    theirs = mean_loss(pipeline, rows, key_of("evaluation"))
    assert relative_error(theirs, plain) > 1e-3
    ours = json.loads(hone("eval", "--json", adapter=adapter, dataset=pictures, **IN_FP32, **options))
    assert_close("loss", ours["loss"], theirs, 1e-5)
    hone("export", adapter=adapter, output=tmp_path / "merged", max_shard_size="100KB")
    merged = diffusers.DiffusionPipeline.from_pretrained(tmp_path / "merged")
    with torch.no_grad():
        assert_close("merged", mean_loss(merged, rows, key_of("evaluation")), theirs, 1e-5)


@pytest.mark.parametrize(
    ("kind", "scheduler", "options"),
    [
        ("sdxl", {}, {}),
        (
            "sdxl",
            {
                "prediction_type": "v_prediction",
                "timestep_spacing": "trailing",
                "rescale_betas_zero_snr": True,
            },
            {"negative_prompt": "blur"},
        ),
        ("sdxl", {"timestep_spacing": "linspace"}, {"guidance_scale": 1.0}),
        ("flux", {}, {}),
        ("flux", {"use_dynamic_shifting": False}, {"guidance_scale": 2.0}),
    ],
)
def test_a_drawn_picture_is_the_pipelines(kind, scheduler, options, tiny, tmp_path):
    pipeline, folder, *_ = tiny(kind, **scheduler)
    options = options | {"prompt": "a red fox", "width": 40, "height": 24, "num_inference_steps": 5}
    hone("generate", model=folder, output=tmp_path / "fox.png", **IN_FP32, **options)
    assert_same_picture(tmp_path / "fox.png", drawn(pipeline, **options))


def test_samples_are_what_generate_draws_and_are_in_the_report(tiny, pictures, tmp_path):
    _, folder, options, _ = tiny("sdxl")
    output, prompt = tmp_path / "output", "a <red> fox, asleep"
    options |= {"num_inference_steps": 2}
    train(
        folder,
        pictures,
        output,
        mode="qlora",
        validation_prompt=prompt,
        validation_steps=2,
        **A_FEW_STEPS,
        **options,
    )
    assert [json.loads(line)["step"] for line in (output / "samples/samples.jsonl").open()] == [0, 2, 3]
    hone("generate", adapter=output, prompt=prompt, output=tmp_path / "fox.png", **IN_FP32, **options)
    first, last = ((output / f"samples/step-{step}-1.png").read_bytes() for step in (0, 3))
    assert (tmp_path / "fox.png").read_bytes() == last != first
    page = (output / "report.html").read_text()
    assert page.count("data:image/png") == 3 and "a &#60;red&#62; fox, asleep" in page and "images/s" in page


@pytest.mark.parametrize(("kind", "mode"), [("sdxl", "pretrain"), ("flux", "qlora")])
def test_ranks_and_a_resume_give_the_result_of_one_run(kind, mode, tiny, pictures, tmp_path):
    _, folder, options, _ = tiny(kind)
    options |= IN_FP32 | {
        "model": folder,
        "dataset": pictures,
        "mode": mode,
        "max_steps": 4,
        "save_steps": 2,
        "eval_split": 1,
    }
    options |= {
        "optim": "sgd",
        "learning_rate": 0.05,
        "proportion_empty_prompts": 0.4,
        "validation_prompt": "moon",
        "num_inference_steps": 1,
    }

    def result_of(name, *launcher, **more):
        run([*launcher, HONE, "train", *words_of(options | more | {"output_dir": tmp_path / name})])
        return saved_tensors(tmp_path / name) | saved_tensors(tmp_path / name / "unet")

    one = result_of("one", per_device_train_batch_size=4)
    assert_close(
        "resumed",
        result_of(
            "resumed", per_device_train_batch_size=4, resume_from_checkpoint=tmp_path / "one/checkpoint-2"
        ),
        one,
        0,
    )
    for shard in ("none", "full"):
        assert_close(
            shard, result_of(shard, *mpirun(2), per_device_train_batch_size=2, shard=shard), one, 1e-5
        )
    (pictures / "3.txt").write_text("sun")
    (pictures / "4.txt").write_text("sun")
    words = words_of(options | {"per_device_train_batch_size": 4, "output_dir": tmp_path / "one"})
    assert "the captions of --dataset have changed" in refusal_of("train", *words, "--resume_from_checkpoint")


def test_a_second_run_encodes_nothing_and_a_damaged_encoding_is_made_again(tiny, pictures, cache):
    _, folder, options, _ = tiny("sdxl")
    loss = evaluate(folder, pictures, **options)
    damaged, *sound = sorted(cache.iterdir())
    times = [file.stat().st_mtime_ns for file in sound]
    damaged.write_bytes(damaged.read_bytes()[:-4])
    assert evaluate(folder, pictures, **options) == loss
    assert [file.stat().st_mtime_ns for file in sound] == times


def test_an_encoder_that_changes_is_noticed(tiny, pictures):
    pipeline, folder, options, rows = tiny("sdxl")
    evaluate(folder, pictures, **options)
    pipeline.text_encoder_2.get_input_embeddings().weight[90:400] *= -1
    pipeline.save_pretrained(folder)
    theirs = mean_loss(pipeline, rows, key_of("evaluation"))
    assert_close("loss", evaluate(folder, pictures, **options), theirs, 1e-5)


def test_a_sample_that_fails_does_not_cost_the_run(tiny, pictures, tmp_path):
    pipeline, folder, options, _ = tiny("sdxl")
    pipeline.vae.decoder.conv_out.bias.fill_(torch.nan)
    pipeline.save_pretrained(folder, variant="fp16")
    for plain in [*folder.rglob("model.safetensors"), *folder.rglob("*_model.safetensors")]:
        plain.unlink()
    options |= {"mode": "full", "max_steps": 1, "validation_prompt": "a", "num_inference_steps": 1}
    train(folder, pictures, tmp_path / "output", **options)
    assert not list((tmp_path / "output").rglob("*.png"))
    diffusers.DiffusionPipeline.from_pretrained(tmp_path / "output")


def test_what_does_not_suit_is_refused_by_name(tiny, tiny_model, pictures, tmp_path):
    folder = tiny("sdxl")[1]
    command = [
        "train",
        "--model",
        folder,
        "--dataset",
        pictures,
        "--output_dir",
        tmp_path / "output",
        "--resolution",
    ]
    assert "needs a multiple of 8" in refusal_of(*command, 30)
    for option, value in [
        ("packing", True),
        ("timestep_shift", 2),
        ("guidance_scale", 2),
        ("lora_dropout", 0.1),
    ]:
        assert f"--{option}" in refusal_of(*command, SIDE, f"--{option}", value)
    assert "--resolution: is for a diffusion model" in refusal_of(
        "plan", "--model", tiny_model("gpt2"), "--resolution", 8
    )
    assert "--output picture.png" in refusal_of("generate", "--model", folder, "--prompt", "a fox")
    inside = ["--validation_prompt", "a", "--output_dir", pictures / "run"]
    assert "taken for pictures to train on" in refusal_of(*command, SIDE, *inside)
    (pictures / "2.png").write_bytes((pictures / "2.png").read_bytes()[:2000])
    assert "2.png" in refusal_of("prepare", *command[1:], SIDE)
    assert "2.png" in refusal_of(*command, SIDE)
    shutil.rmtree(folder / "text_encoder_2")
    assert "text_encoder_2" in refusal_of(*command, SIDE)
