"""NF4 and QLoRA against bitsandbytes, which runs here on the CPU."""

import json
import subprocess
from dataclasses import asdict
from pathlib import Path

import bitsandbytes.functional as bnb
import pytest
import torch
from bitsandbytes.nn import Linear4bit
from harness import (
    HONE,
    Recipe,
    assert_close,
    assert_same_steps,
    evaluate,
    inspect,
    load_adapter,
    reference_loss,
    saved_tensors,
    train,
    train_reference,
    trained_parameters,
    write_adapter,
)
from make_model_fixtures import load_model
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, BitsAndBytesConfig

PRINT_NF4 = Path(HONE).parent / "tests/formats/print_nf4"
QLORA = {"bnb_4bit_quant_type": "nf4", "bnb_4bit_use_double_quant": True}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("shape", [(320, 512), (131, 267), (1, 1)])
def test_our_nf4_is_that_of_bitsandbytes(shape, dtype, tmp_path):
    torch.manual_seed(0)
    weight = (torch.randn(shape) * torch.rand(shape[0], 1) * 0.05).to(dtype)
    weight[1:3] = 0
    save_file({"weight": weight}, tmp_path / "weight.safetensors")
    ours = json.loads(subprocess.check_output([PRINT_NF4, tmp_path / "weight.safetensors"]))

    codes, state = bnb.quantize_4bit(weight.float(), blocksize=64, compress_statistics=True, quant_type="nf4")
    assert ours["codes"] == codes.flatten().tolist()
    # For a scale, its CPU kernel looks the code up on a grid. Its portable one takes the nearest, as we do.
    assert_close("values", ours["values"], bnb.dequantize_4bit(codes, state).flatten(), 1e-3)
    exact = bnb.quantize_4bit(weight.float(), blocksize=64, quant_type="nf4")[1].absmax - state.offset
    scaled = exact / state.state2.absmax.clamp(min=1e-38).repeat_interleave(256)[: len(exact)]
    nearest = (scaled[:, None] - state.state2.code).abs().argmin(dim=1)
    assert ours["scales"] == nearest.tolist()
    state.absmax = nearest.to(torch.uint8)
    assert_close(
        "values with those scales", ours["values"], bnb.dequantize_4bit(codes, state).flatten(), 1e-6
    )


def values_of(weight):
    """As one long row, since bitsandbytes' AVX-512 kernel takes wrong scales where a block spans rows."""
    state, shape = weight.quant_state, weight.quant_state.shape
    state.shape = torch.Size([1, shape.numel()])
    values = bnb.dequantize_4bit(weight.data, state)
    state.shape = shape
    return values.reshape(shape)


def quantize(base, folder, **settings):
    """Has transformers save the model in 4 bits. Gives that, and a plain model with the same values."""
    config = BitsAndBytesConfig(load_in_4bit=True, **settings)
    model = AutoModelForCausalLM.from_pretrained(
        base, quantization_config=config, dtype=torch.float32, device_map="cpu"
    )
    model.save_pretrained(folder / "quantized")
    plain = load_model(base, torch.float32)
    for name, layer in model.named_modules():
        if isinstance(layer, Linear4bit):
            weight = values_of(layer.weight)
            plain.get_submodule(name).weight.data = weight.T if plain.config.model_type == "gpt2" else weight
    plain.save_pretrained(folder / "plain")
    for file in base.glob("tokenizer*"):
        for copy in ("quantized", "plain"):
            (folder / copy / file.name).write_bytes(file.read_bytes())
    return folder / "quantized", folder / "plain"


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("llama3", QLORA),
        ("gpt2", QLORA),
        ("qwen2", {"bnb_4bit_quant_type": "nf4", "bnb_4bit_quant_storage": torch.bfloat16}),
        ("gpt_neo", {}),
        ("llama2", QLORA | {"llm_int8_skip_modules": ["model.layers.1.mlp", "k_proj"]}),
    ],
)
def test_a_quantized_checkpoint_has_the_loss_of_its_values(name, settings, tiny_model, dataset, tmp_path):
    base = tiny_model(name)
    quantized, plain = quantize(base, tmp_path, **settings)
    theirs = reference_loss(load_model(plain, torch.float64), inspect(base, dataset))
    assert_close("loss", evaluate(quantized, dataset), theirs, 1e-6)
    assert_close("loss when unpacked", evaluate(quantized, dataset, load_in_4bit=False), theirs, 1e-6)
    assert abs(evaluate(base, dataset) / theirs - 1) > 1e-4
    if settings == QLORA:
        assert_close("loss when we quantize", evaluate(base, dataset, load_in_4bit=True), theirs)


def test_qlora_follows_peft_on_the_same_values(tiny_model, dataset, tmp_path):
    quantized, plain = quantize(tiny_model("qwen3"), tmp_path, **QLORA)
    start = write_adapter(plain, tmp_path / "start")
    recipe = Recipe(max_steps=5, learning_rate=1e-2, adam_epsilon=1e-4)
    ours = train(quantized, dataset, tmp_path / "end", adapter=start, mode="qlora", **asdict(recipe))
    reference = load_adapter(plain, start)
    assert_same_steps(ours, train_reference(reference, inspect(plain, dataset), recipe))
    assert_close("weights", saved_tensors(tmp_path / "end"), trained_parameters(reference))
    load_adapter(plain, tmp_path / "end")


def test_blocks_of_128_are_read_and_damage_is_named(tiny_model, dataset, tmp_path):
    base = tiny_model("llama2", intermediate_size=1400)
    quantized, plain = quantize(base, tmp_path, **QLORA)
    tensors, values = load_file(quantized / "model.safetensors"), load_file(plain / "model.safetensors")
    name = "model.layers.0.mlp.up_proj.weight"
    codes, state = bnb.quantize_4bit(values[name], blocksize=128, compress_statistics=True, quant_type="nf4")
    tensors |= {name: codes} | {f"{name}.{key}": part for key, part in state.as_dict(packed=True).items()}
    save_file(tensors, quantized / "model.safetensors")
    save_file(values | {name: bnb.dequantize_4bit(codes, state)}, plain / "model.safetensors")
    assert_close("loss", evaluate(quantized, dataset), evaluate(plain, dataset), 1e-6)

    def text(content):
        return torch.tensor(list(content.encode()), dtype=torch.uint8)

    state_name = f"{name}.quant_state.bitsandbytes__nf4"
    damages = {
        "absmax has 3 bytes": {f"{name}.absmax": text("abc")},
        "nested_absmax, a part of a 4-bit tensor, is missing": {f"{name}.nested_absmax": None},
        "not valid JSON": {state_name: text("{")},
        "that of a matrix": {state_name: text('{"shape": [-1, 4]}')},
        "multiples of 64": {state_name: text('{"shape": [1400, 24], "blocksize": 32}')},
        "is not quantized, but": {name: values[name], state_name: None, f"{name}.absmax": None},
        "quant_state, a part": {state_name: None},
    }
    for phrase, changes in damages.items():
        damaged = {key: tensor for key, tensor in (tensors | changes).items() if tensor is not None}
        save_file(damaged, quantized / "model.safetensors")
        command = [HONE, "eval", "--model", quantized, "--dataset", dataset, "--device", "cpu"]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        assert result.returncode == 2 and phrase in result.stderr, result.stderr
