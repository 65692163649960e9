"""PEFT's options mean the same in hone, and transformers gets their loss from the merged model."""

import json
from dataclasses import asdict

import pytest
import torch
from harness import (
    DEVICE,
    Recipe,
    assert_close,
    assert_same_greedy_tokens,
    assert_same_steps,
    evaluate,
    hone,
    inspect,
    load_adapter,
    reference_loss,
    relative_error,
    saved_tensors,
    train,
    train_reference,
    write_adapter,
)
from make_model_fixtures import FAMILIES, load_model
from peft import LoraConfig, PeftModel, get_peft_model, get_peft_model_state_dict
from test_quantization import QLORA, quantize
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM, AutoTokenizer

LOSS_TOLERANCE = 1e-6
PATTERNS = {
    "rank_pattern": {"1.self_attn.k_proj": 7, "[kv]_proj": 2, "^lm_head": 3, "^q_proj": 5, "proj": 9},
    "alpha_pattern": {r"0\.mlp\..*": 11, "v_proj": 3, "embed_tokens": 1},
}
CASES = {
    "patterns": ("llama2", PATTERNS),
    "patterns_with_rslora": ("qwen3", PATTERNS | {"use_rslora": True}),
    "patterns_on_conv1d": ("gpt2", {"rank_pattern": {"attn.c_proj": 2}, "alpha_pattern": {"c_fc": 1}}),
    "both_tables": ("llama2", PATTERNS | {"target_modules": ["embed_tokens", "v_proj", "lm_head"]}),
    "both_tied_tables": ("llama3", {"target_modules": ["embed_tokens", "lm_head"], "lora_alpha": 1}),
    "tied_head": ("gpt2", {"target_modules": ["c_attn", "lm_head"]}),
    "tied_embedding_by_regex": ("gpt_neo", {"target_modules": r".*\.(wte|q_proj)", "lora_alpha": 1}),
    "saved_tables": ("qwen2", {"modules_to_save": ["embed_tokens", "lm_head"]}),
    "saved_norms": ("qwen3", {"modules_to_save": ["norm", "q_norm", "0.input_layernorm"]}),
    "saved_norms_with_biases": ("gpt2", {"modules_to_save": ["ln_1", "ln_f"]}),
    "saved_and_adapted": ("llama3", {"target_modules": ["lm_head"], "modules_to_save": ["embed_tokens"]}),
}

pytestmark = pytest.mark.filterwarnings("ignore:::peft.*")


def write_moved_adapter(base, folder, settings):
    """All that it trains is moved from its start, so that nothing can be left out unseen."""
    settings = {"r": 4, "lora_alpha": 6, "target_modules": "all-linear", "task_type": "CAUSAL_LM"} | settings
    torch.manual_seed(0)
    model = get_peft_model(load_model(base, torch.float32), LoraConfig(**settings))
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    return folder


def export(output, **options):
    return json.loads(hone("export", "--json", "--verify", output=output, device=DEVICE, **options))


def loss_in_transformers(folder, examples):
    _, problems = AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True)
    assert not any(problems.values()), problems
    return reference_loss(load_model(folder), examples)


@pytest.mark.parametrize("case", CASES)
def test_pefts_options_hold_in_every_command(case, tiny_model, dataset, tmp_path):
    name, settings = CASES[case]
    base = tiny_model(name, eos_token_id=None)
    start = write_moved_adapter(base, tmp_path / "start", settings)
    reference = PeftModel.from_pretrained(load_model(base), start, is_trainable=True).eval()
    examples = inspect(base, dataset)
    theirs = reference_loss(reference, examples)
    assert relative_error(theirs, reference_loss(load_model(base), examples)) > 100 * LOSS_TOLERANCE
    assert_close("loss", evaluate(base, dataset, adapter=start), theirs, LOSS_TOLERANCE)

    export(tmp_path / "merged", adapter=start, save_dtype="fp32")
    assert_close("merged loss", loss_in_transformers(tmp_path / "merged", examples), theirs, LOSS_TOLERANCE)

    recipe = Recipe(max_steps=3, learning_rate=1e-2, adam_epsilon=1e-4)
    ours = train(base, dataset, tmp_path / "end", adapter=start, **asdict(recipe))
    assert_same_steps(ours, train_reference(reference, examples, recipe))
    trained = get_peft_model_state_dict(reference, save_embedding_layers=False)
    assert_close("weights", saved_tensors(tmp_path / "end"), trained)
    reloaded = load_adapter(base, tmp_path / "end")
    assert_close("loss again", reference_loss(reloaded, examples), reference_loss(reference, examples))


def test_generation_follows_peft_with_both_tables_adapted(tiny_model, tmp_path):
    name, settings = CASES["both_tables"]
    base = tiny_model(name)
    adapter = write_moved_adapter(base, tmp_path / "adapter", settings)
    tokenizer = Tokenizer.from_file(str(base / "tokenizer.json"))
    reference = PeftModel.from_pretrained(load_model(base), adapter)
    assert_same_greedy_tokens(reference, tokenizer, "abcde", 10, adapter=adapter)


def test_transformers_gets_our_loss_from_the_merged_model(family, tiny_model, dataset, tmp_path):
    base, adapter, merged = tiny_model(family), tmp_path / "adapter", tmp_path / "merged"
    train(base, dataset, adapter, max_steps=4, learning_rate=2e-2)
    result = export(merged, adapter=adapter, max_shard_size="10kB")
    assert result["adapter_effect"] > 10 * result["logit_error"]
    assert len(list(merged.glob("*.safetensors"))) > 1
    assert {tensor.dtype for tensor in saved_tensors(merged).values()} == {FAMILIES[family].dtype}
    theirs = loss_in_transformers(merged, inspect(base, dataset))
    assert_close("loss", evaluate(merged, dataset), theirs)
    rounding = 4 * torch.finfo(FAMILIES[family].dtype).eps
    assert_close("loss before merging", evaluate(base, dataset, adapter=adapter), theirs, rounding)
    assert AutoTokenizer.from_pretrained(merged).eos_token == "</s>"


@pytest.mark.parametrize("name", ["llama3", "gpt2"])
def test_a_quantized_checkpoint_is_merged_as_its_values(name, tiny_model, dataset, tmp_path):
    quantized, plain = quantize(tiny_model(name), tmp_path, **QLORA)
    adapter, merged = write_adapter(plain, tmp_path / "adapter"), tmp_path / "merged"
    assert export(merged, model=quantized, adapter=adapter)["dequantized"]
    assert "quantization_config" not in json.loads((merged / "config.json").read_text())
    theirs = load_adapter(plain, adapter).merge_and_unload()
    assert_close("weights", saved_tensors(merged), dict(theirs.named_parameters()), 1e-6)
    examples = inspect(plain, dataset)
    assert_close("loss", loss_in_transformers(merged, examples), reference_loss(theirs, examples), 1e-6)


def test_a_tokenizer_from_transformers_5_is_spelt_as_version_4_reads_it(tiny_model, tmp_path):
    base = tiny_model("llama2")
    AutoTokenizer.from_pretrained(base, extra_special_tokens=["<pad>"]).save_pretrained(base)
    export(tmp_path, model=base)
    config = json.loads((tmp_path / "tokenizer_config.json").read_text())
    assert config["tokenizer_class"] == "PreTrainedTokenizerFast"
    assert "extra_special_tokens" not in config
    assert "<pad>" in AutoTokenizer.from_pretrained(tmp_path).all_special_tokens
