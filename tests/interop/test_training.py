"""Runs of several steps, against PyTorch's optimizer and transformers' schedules."""

from dataclasses import asdict, replace

import pytest
from harness import (
    Recipe,
    assert_close,
    assert_same_steps,
    inspect,
    load_adapter,
    saved_tensors,
    train,
    train_reference,
    trained_parameters,
    write_adapter,
)
from make_model_fixtures import as_in_files, load_model

# Seven rows make epochs of one whole step and one short one. Adam magnifies the rounding error of a gradient
# that is truly zero, such as that of GPT-2's key bias, unless epsilon is well above it.
EVERYTHING = Recipe(
    max_steps=8,
    learning_rate=1e-2,
    gradient_accumulation_steps=2,
    lr_scheduler_type="cosine",
    warmup_steps=3,
    weight_decay=0.5,
    adam_beta1=0.8,
    adam_beta2=0.95,
    adam_epsilon=1e-4,
    max_grad_norm=0.3,
)
FULL = {"mode": "full", "save_dtype": "float32"}


@pytest.fixture
def assert_same_run(dataset, tmp_path):
    """Runs the recipe in PyTorch and the options in hone, and gives the log."""

    def check(model, reference, recipe, options):
        parameters = trained_parameters(reference)
        start = {
            name: parameter.detach().clone() for name, parameter in as_in_files(reference, parameters).items()
        }
        theirs = train_reference(reference, inspect(model, dataset), recipe)
        assert_same_steps(train(model, dataset, tmp_path / "output", **options), theirs)
        ends = (saved_tensors(tmp_path / "output"), as_in_files(reference, parameters))
        assert_close("changes", *({name: end[name] - start[name] for name in start} for end in ends))
        return theirs

    return check


def test_full_training_follows_pytorch(family, tiny_model, assert_same_run):
    model = tiny_model(family)
    history = assert_same_run(model, load_model(model), EVERYTHING, asdict(EVERYTHING) | FULL)
    assert all(step["grad_norm"] > EVERYTHING.max_grad_norm for step in history)


@pytest.mark.parametrize("base", ["gpt2", "llama3"])
def test_lora_training_follows_peft(base, tiny_model, tmp_path, assert_same_run):
    model = tiny_model(base)
    adapter = write_adapter(model, tmp_path / "adapter")
    assert_same_run(
        model, load_adapter(model, adapter), EVERYTHING, asdict(EVERYTHING) | {"adapter": adapter}
    )


@pytest.mark.parametrize("warmup", [0, 3])
@pytest.mark.parametrize("schedule", ["linear", "cosine", "constant", "constant_with_warmup"])
def test_each_schedule_is_transformers(schedule, warmup, tiny_model, assert_same_run):
    model = tiny_model("mistral")
    recipe = replace(EVERYTHING, lr_scheduler_type=schedule, warmup_steps=warmup)
    assert_same_run(model, load_model(model), recipe, asdict(recipe) | FULL)


@pytest.mark.parametrize("limit", [0, 1000])
def test_gradients_under_the_limit_are_left_alone(limit, tiny_model, assert_same_run):
    model = tiny_model("mistral")
    recipe = replace(EVERYTHING, max_grad_norm=limit)
    assert_same_run(model, load_model(model), recipe, asdict(recipe) | FULL)


def test_defaults_epochs_and_warmup_ratio_are_the_trainers(tiny_model, assert_same_run):
    model = tiny_model("mistral")
    recipe = Recipe(max_steps=12, learning_rate=1e-2, warmup_steps=3)  # 3 epochs of 4 steps; 2.4 rounds up
    options = {"learning_rate": 1e-2, "per_device_train_batch_size": 2, "warmup_ratio": 0.2}
    assert_same_run(model, load_model(model), recipe, options | FULL)
