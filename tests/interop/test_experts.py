"""What is special to experts: balance losses, their load, their targets for LoRA, 4 bits, and their files."""

import json
import subprocess

import pytest
import torch
from harness import (
    HONE,
    assert_close,
    evaluate,
    hone,
    inspect,
    load_adapter,
    reference_loss,
    relative_error,
    saved_tensors,
    train,
    write_adapter,
    write_rows,
)
from make_model_fixtures import FAMILIES, load_model, randomise
from peft import LoraConfig, get_peft_model
from safetensors.torch import save_file
from transformers import AutoConfig, Llama4ForConditionalGeneration
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

FULL = {"mode": "full", "save_dtype": "float32"}
A_FEW_STEPS = {"max_steps": 3, "learning_rate": 2e-2}
WITH_EXPERTS = ["mixtral", "qwen3_moe", "deepseek_v2", "gpt_oss", "llama4"]

pytestmark = pytest.mark.filterwarnings("ignore:::peft.*")


def refusal_of(*words):
    outcome = subprocess.run([HONE, *map(str, words)], capture_output=True, text=True, check=False)
    assert outcome.returncode == 2, outcome.stderr
    return outcome.stderr


def padded(examples, key, filler):
    rows = [torch.tensor(example[key]) for example in examples]
    return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=filler)


@pytest.mark.parametrize("base", ["mixtral", "qwen3_moe", "gpt_oss"])
def test_the_balance_loss_and_the_load_are_transformers(base, tiny_model, dataset, assert_same_gradients):
    model = tiny_model(base, output_router_logits=True, router_aux_loss_coef=0.5)
    reference, examples = load_model(model), inspect(model, dataset)
    mask = padded(examples, "input_ids", -1) >= 0
    theirs = reference(padded(examples, "input_ids", 0), mask.long(), labels=padded(examples, "labels", -100))
    step = assert_same_gradients(model, reference, dataset, lambda *_: theirs.loss, recompute="full", **FULL)
    assert_close("balance", step["balance_loss"], 0.5 * theirs.aux_loss)
    choices = [
        logits[mask.flatten()].topk(reference.config.num_experts_per_tok).indices
        for logits in theirs.router_logits
    ]
    hits = torch.stack(
        [chosen.flatten().bincount(minlength=reference.config.num_experts) for chosen in choices]
    ).double()
    assert_close("load", step["highest_expert_load"], (hits / hits.mean()).max())


@pytest.mark.parametrize("by_row", [True, False])
def test_deepseeks_balance_loss_is_its_papers_and_shows_only_in_the_gradient(
    by_row, tiny_model, dataset, assert_same_gradients
):
    model = tiny_model("deepseek_v2", aux_loss_alpha=0.5, seq_aux=by_row, first_k_dense_replace=0)

    def balance_of(logits, chosen):
        shares = chosen.flatten().bincount(minlength=logits.shape[1]) / chosen.numel()
        return 0.5 * logits.shape[1] * (shares * logits.softmax(-1).mean(0)).sum()

    def loss_of(reference, examples):
        routes = [[] for _ in reference.model.layers]
        for layer, seen in zip(reference.model.layers, routes, strict=True):
            layer.mlp.gate.register_forward_hook(lambda _, __, out, seen=seen: seen.append((out[0], out[2])))
        loss = reference_loss(reference, examples)
        pools = routes if by_row else [[tuple(map(torch.cat, zip(*seen, strict=True)))] for seen in routes]
        balance = sum(balance_of(*pool) / len(layer) for layer in pools for pool in layer)
        return loss + balance - balance.detach()

    assert_same_gradients(model, load_model(model), dataset, loss_of, recompute="full", **FULL)


def test_experts_that_get_no_token_are_counted(tiny_model, tmp_path):
    rows = write_rows(tmp_path / "rows.jsonl", [{"text": "a"}])  # and the end token
    model = tiny_model("mixtral", num_local_experts=16, num_experts_per_tok=1)
    (step,) = train(model, rows, tmp_path / "output", max_steps=1)
    assert step["idle_experts"] >= 14 / 16 and step["highest_expert_load"] in (8, 16)


@pytest.mark.parametrize(
    ("base", "targets", "factors"),
    [
        ("mixtral", "w1,w3", {"experts"}),
        ("mixtral", "w2,gate,q_proj", {"experts", "gate", "q_proj"}),
        ("qwen3_moe", "mlp.gate_proj,mlp.down_proj", {"gate_proj", "down_proj"}),
        (
            "deepseek_v2",
            "gate_proj,up_proj,down_proj",
            {"gate_proj", "up_proj", "down_proj", "experts", "base_layer"},
        ),
        ("deepseek_v2", "layers.1.mlp.shared_experts.up_proj,0.self_attn.o_proj", {"up_proj", "o_proj"}),
        ("gpt_oss", "gate_up_proj,down_proj,router", {"experts", "base_layer", "router"}),
        ("gpt_oss", "all-linear", {"q_proj", "k_proj", "v_proj", "o_proj"}),
        (
            "llama4",
            "experts.gate_up_proj,0.feed_forward.experts.down_proj,router",
            {"experts", "base_layer", "router"},
        ),
    ],
)
def test_peft_and_export_follow_each_choice_of_targets(base, targets, factors, tiny_model, dataset, tmp_path):
    model, adapter, merged = tiny_model(base), tmp_path / "adapter", tmp_path / "merged"
    train(model, dataset, adapter, lora_target_modules=targets, lora_r=3, **A_FEW_STEPS)
    assert {name.split(".")[-3] for name in saved_tensors(adapter)} == factors
    examples = inspect(model, dataset)
    theirs = reference_loss(load_adapter(model, adapter), examples)
    assert relative_error(theirs, reference_loss(load_model(model), examples)) > 1e-3
    assert_close("loss", evaluate(model, dataset, adapter=adapter), theirs)
    hone("export", adapter=adapter, output=merged)
    assert_close("merged loss", reference_loss(load_model(merged), examples), theirs)


def test_an_adapter_of_pefts_keeps_its_ranks_through_training(tiny_model, dataset, tmp_path):
    model, output = tiny_model("mixtral"), tmp_path / "output"
    train(model, dataset, output, adapter=write_adapter(model, tmp_path / "start"), **A_FEW_STEPS)
    theirs = reference_loss(load_adapter(model, output), inspect(model, dataset))
    assert_close("loss", evaluate(model, dataset, adapter=output), theirs)


def test_targets_that_peft_could_not_load_are_refused(tiny_model):
    plan = ["plan", "--model", tiny_model("mixtral")]
    assert "w1 and w3 share one update" in refusal_of(*plan, "--lora_target_modules", "w1")
    assert "no dropout for model.layers.0.mlp.experts" in refusal_of(*plan, "--lora_dropout", 0.1)


@pytest.mark.parametrize("base", [*WITH_EXPERTS, "mpt"])
def test_qlora_trains_over_the_values_that_export_writes(base, tiny_model, dataset, tmp_path):
    model, plain, adapter = tiny_model(base), tmp_path / "plain", tmp_path / "adapter"
    hone("export", model=model, load_in_4bit=True, output=plain)
    before, after = saved_tensors(model), saved_tensors(plain)
    for name, tensor in before.items():
        is_packed = name.endswith(("_proj", "_proj.weight", "mqa.weight", "Wqkv.weight")) or (
            ".w" in name and "experts" in name
        )
        assert (0.01 < relative_error(after[name], tensor) < 0.2) == is_packed, name
    train(model, dataset, adapter, mode="qlora", lora_target_modules="all-linear,down_proj", **A_FEW_STEPS)
    theirs = reference_loss(load_adapter(plain, adapter), inspect(model, dataset))
    assert_close("loss", evaluate(model, dataset, adapter=adapter), theirs)


@pytest.fixture
def in_mxfp4(tiny_model):
    """GPT-OSS as it is published, and the same values in fp32."""
    packed, plain = (tiny_model("gpt_oss", hidden_size=32, intermediate_size=64) for _ in range(2))
    torch.manual_seed(0)
    few, all_bits = saved_tensors(packed), saved_tensors(plain)
    for name in [name for name in few if name.endswith("_proj")]:
        experts, inputs, outputs = few.pop(name).shape
        blocks = few[f"{name}_blocks"] = torch.randint(
            256, (experts, outputs, inputs // 32, 16), dtype=torch.uint8
        )
        scales = few[f"{name}_scales"] = torch.randint(121, 125, blocks.shape[:3], dtype=torch.uint8)
        all_bits[name] = convert_moe_packed_tensors(blocks, scales, dtype=torch.float32).cpu().contiguous()
    for folder, tensors in ((packed, few), (plain, all_bits)):
        save_file({name: tensor.clone() for name, tensor in tensors.items()}, folder / "model.safetensors")
    config = json.loads((packed / "config.json").read_text())
    (packed / "config.json").write_text(
        json.dumps(config | {"quantization_config": {"quant_method": "mxfp4"}})
    )
    return packed, plain


def test_mxfp4_experts_stay_in_4_bits_under_lora(in_mxfp4, dataset, tmp_path, assert_same_gradients):
    packed, plain = in_mxfp4
    adapter = write_adapter(plain, tmp_path / "adapter")
    assert_same_gradients(packed, load_adapter(plain, adapter), dataset, adapter=adapter)
    weights = [
        json.loads(hone("plan", "--json", model=folder, device="cpu"))["breakdown"]["weights"]
        for folder in in_mxfp4
    ]
    elements = sum(tensor.numel() for tensor in saved_tensors(plain).values() if tensor.dim() == 3)
    assert weights[1] - weights[0] == pytest.approx(elements * (4 - 17 / 32), rel=0.01)
    hone("export", model=packed, adapter=adapter, output=tmp_path / "merged")
    assert_close(
        "weights",
        saved_tensors(tmp_path / "merged"),
        dict(load_adapter(plain, adapter).merge_and_unload().named_parameters()),
    )


def test_mxfp4_experts_are_widened_for_full_training(in_mxfp4, dataset, tmp_path, assert_same_gradients):
    packed, plain = in_mxfp4
    assert_same_gradients(packed, load_model(plain), dataset, **FULL)
    assert "quantization_config" not in (tmp_path / "output/config.json").read_text()
    (packed / "config.json").replace(plain / "config.json")
    assert "quantization_config" in refusal_of("eval", "--model", plain, "--dataset", dataset)


def test_llama_4_loads_from_a_checkpoint_that_also_sees(tiny_model, dataset, tmp_path):
    model, output = tiny_model("llama4"), tmp_path / "output"
    vision = {
        "hidden_size": 8,
        "intermediate_size": 32,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "image_size": 28,
    }
    vision |= dict.fromkeys(["vision_output_dim", "projector_input_dim", "projector_output_dim"], 16)
    whole = Llama4ForConditionalGeneration(
        AutoConfig.for_model("llama4", text_config=FAMILIES["llama4"].config, vision_config=vision)
    )
    randomise(whole)
    whole.save_pretrained(model)
    assert {name.split(".")[0] for name in saved_tensors(model)} == {
        "language_model",
        "vision_model",
        "multi_modal_projector",
    }
    examples = inspect(model, dataset)
    assert_close(
        "loss", evaluate(model, dataset), reference_loss(whole.language_model.double().eval(), examples)
    )
    train(model, dataset, output, **FULL, **A_FEW_STEPS)
    assert_close("trained", evaluate(output, dataset), reference_loss(load_model(output), examples))
    train(model, dataset, tmp_path / "adapter", **A_FEW_STEPS)
    theirs = reference_loss(load_adapter(model, tmp_path / "adapter"), examples)
    assert_close("adapted", evaluate(model, dataset, adapter=tmp_path / "adapter"), theirs)
    config = LoraConfig(r=2, target_modules=["q_proj", "o_proj"], init_lora_weights=False)
    get_peft_model(whole.float(), config).save_pretrained(tmp_path / "of_whole")
    theirs = reference_loss(whole.language_model.double().eval(), examples)
    assert_close("PEFT's", evaluate(model, dataset, adapter=tmp_path / "of_whole"), theirs)


def test_mpts_steepest_slope_follows_its_config(tiny_model, dataset, monkeypatch):
    model = tiny_model("mpt", attn_config={"alibi_bias_max": 16})
    reference = load_model(model)
    build = reference.transformer.build_mpt_alibi_tensor
    monkeypatch.setattr(
        reference.transformer, "build_mpt_alibi_tensor", lambda heads, length, **_: build(heads, length, 16)
    )
    assert_close("loss", evaluate(model, dataset), reference_loss(reference, inspect(model, dataset)), 1e-6)
