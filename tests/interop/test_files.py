"""transformers and PEFT load what hone writes and get hone's loss, and hone loads what they write."""

import json

import pytest
import torch
from harness import (
    assert_close,
    evaluate,
    inspect,
    load_adapter,
    reference_loss,
    relative_error,
    saved_tensors,
    train,
    write_adapter,
)
from make_model_fixtures import FAMILIES, load_model
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM, AutoTokenizer

A_FEW_STEPS = {"max_steps": 4, "learning_rate": 2e-2}


def assert_same_new_loss(ours, reference, base, dataset):
    """The loss must also be far from the base model's, or the test would pass with nothing loaded."""
    examples = inspect(base, dataset)
    theirs = reference_loss(reference, examples)
    assert_close("loss", ours, theirs)
    assert relative_error(theirs, reference_loss(load_model(base), examples)) > 5e-3


@pytest.mark.parametrize("mode", ["full", "pretrain"])
def test_transformers_loads_our_models(family, mode, tiny_model, dataset, tmp_path):
    base, output = tiny_model(family), tmp_path / "output"
    train(base, dataset, output, mode=mode, **A_FEW_STEPS)
    _, problems = AutoModelForCausalLM.from_pretrained(output, output_loading_info=True)
    assert not any(problems.values()), problems
    assert_same_new_loss(evaluate(output, dataset), load_model(output), base, dataset)
    if mode == "full":
        assert {tensor.dtype for tensor in saved_tensors(output).values()} == {FAMILIES[family].dtype}


def test_transformers_loads_our_tokenizer(tiny_model, dataset, tmp_path):
    base, output = tiny_model("llama2"), tmp_path / "output"
    train(base, dataset, output, **A_FEW_STEPS)
    tokenizer = AutoTokenizer.from_pretrained(output)
    rows = [json.loads(line) for line in dataset.read_text().splitlines()]
    theirs = [tokenizer.encode(row["prompt"] + row["completion"] + tokenizer.eos_token) for row in rows]
    assert [example["input_ids"] for example in inspect(base, dataset)] == theirs


def test_we_load_the_config_that_transformers_writes(family, tiny_model, dataset):
    model = tiny_model(family)
    reference = load_model(model)
    reference.config.save_pretrained(model)
    assert_close("loss", evaluate(model, dataset), reference_loss(reference, inspect(model, dataset)))


def test_we_load_weights_saved_without_the_heads_prefix(tiny_model, dataset):
    model = tiny_model("gpt2")
    bare = {name.removeprefix("transformer."): t.clone() for name, t in saved_tensors(model).items()}
    save_file(bare | {"h.0.attn.bias": torch.ones(1, 1, 40, 40).tril()}, model / "model.safetensors")
    assert_close("loss", evaluate(model, dataset), reference_loss(load_model(model), inspect(model, dataset)))


@pytest.mark.parametrize(
    ("base", "options"),
    [
        *[(name, {}) for name in FAMILIES],
        ("gpt2", {"lora_target_modules": "c_attn,mlp.c_proj", "lora_r": 3}),
        ("llama3", {"lora_target_modules": "k_proj,up_proj", "lora_dropout": 0.1}),
        ("qwen2", {"use_rslora": True, "lora_r": 5, "lora_alpha": 7}),
    ],
    ids=lambda value: value if isinstance(value, str) else next(iter(value), "defaults"),
)
def test_peft_loads_our_adapters(base, options, tiny_model, dataset, tmp_path):
    model, output = tiny_model(base), tmp_path / "output"
    train(model, dataset, output, **A_FEW_STEPS, **options)
    reference = load_adapter(model, output)
    assert_same_new_loss(evaluate(model, dataset, adapter=output), reference, model, dataset)
    config = reference.peft_config["default"]
    assert config.r == options.get("lora_r", 16)
    assert config.lora_alpha == options.get("lora_alpha", 32)
    assert config.lora_dropout == pytest.approx(options.get("lora_dropout", 0))
    assert config.use_rslora == options.get("use_rslora", False)


@pytest.mark.parametrize(
    ("base", "settings"),
    [
        *[(name, {"lora_alpha": 16} if name == "llama4" else {}) for name in FAMILIES],
        ("gpt2", {"target_modules": ["c_attn"], "lora_alpha": 16}),
        ("gpt_neo", {"target_modules": ["q_proj", "v_proj"], "lora_dropout": 0.5}),
        ("llama2", {"target_modules": ["layers.1.mlp.up_proj", "o_proj"]}),
        ("qwen3", {"use_rslora": True, "r": 5}),
    ],
    ids=lambda value: value if isinstance(value, str) else next(iter(value), "defaults"),
)
def test_we_load_pefts_adapters(base, settings, tiny_model, dataset, tmp_path):
    model = tiny_model(base)
    adapter = write_adapter(model, tmp_path / "adapter", **settings)
    assert_same_new_loss(
        evaluate(model, dataset, adapter=adapter), load_adapter(model, adapter), model, dataset
    )
