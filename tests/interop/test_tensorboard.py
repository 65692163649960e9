"""TensorBoard's own reader on the events that `train` writes."""

import shutil

import pytest
from harness import train
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

OPTIONS = {"max_steps": 6, "per_device_train_batch_size": 2, "save_steps": 2}


def scalars(output):
    events = EventAccumulator(str(output / "runs"), size_guidance={"tensors": 0}).Reload()
    return {
        tag: [(event.step, make_ndarray(event.tensor_proto).item()) for event in events.Tensors(tag)]
        for tag in events.PluginTagToContent("scalars")
    }


def assert_holds_the_log(curves, log):
    for key in ("loss", "grad_norm", "learning_rate", "epoch"):
        assert curves[f"train/{key}"] == [(entry["step"], pytest.approx(entry[key])) for entry in log]


def test_tensorboard_reads_what_the_log_holds(tiny_model, dataset, tmp_path):
    log = train(
        tiny_model("llama3"), dataset, tmp_path / "run", eval_dataset=dataset, eval_steps=3, **OPTIONS
    )
    curves = scalars(tmp_path / "run")
    assert len(log) == 6
    assert_holds_the_log(curves, log)
    assert [step for step, _ in curves["eval/loss"]] == [3, 6]
    assert all(speed > 0 for _, speed in curves["train/tokens_per_s"])


def test_steps_that_a_resumed_run_repeats_appear_once(tiny_model, dataset, tmp_path):
    model, output = tiny_model("llama3"), tmp_path / "run"
    log = train(model, dataset, output, **OPTIONS)
    for step in (4, 6):
        shutil.rmtree(output / f"checkpoint-{step}")
    train(model, dataset, output, resume_from_checkpoint=output / "checkpoint-2", **OPTIONS)
    assert len(list((output / "runs").iterdir())) == 2
    assert_holds_the_log(scalars(output), log)
