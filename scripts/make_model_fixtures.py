"""Writes tests/fixtures/models/: a tiny model of each family, and what transformers makes of some rows.

Beside a model's own files, expected.safetensors holds `input_ids` (the rows, end to end), `row_lengths`,
`loss` (the mean over all next-token targets) and `grad.NAME` for each parameter. Arguments name the families
to write; by default all.
"""

import json
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from transformers import AutoConfig, AutoModelForCausalLM
from transformers.utils import logging

OUTPUT = Path(__file__).parent.parent / "tests/fixtures/models"
VOCABULARY = 51
PAD = 3
ROW_LENGTHS = (13, 37, 6)


@dataclass(frozen=True)
class Family:
    config: dict[str, Any]  # written as it stands, so that it keeps its spelling and its omissions
    dtype: torch.dtype = torch.float32
    shard_size: str = "1GB"


COMMON = {"vocab_size": VOCABULARY, "bos_token_id": 1, "eos_token_id": 2}
LLAMA = COMMON | {
    "model_type": "llama",
    "hidden_size": 24,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 3,
    "max_position_embeddings": 64,
}
FAMILIES = {
    "gpt2": Family(
        COMMON
        | {"model_type": "gpt2", "n_embd": 24, "n_inner": 40, "n_layer": 2, "n_head": 3, "n_positions": 40}
        | {"attn_pdrop": 0.0, "embd_pdrop": 0.0, "resid_pdrop": 0.0}
    ),
    "gpt_neo": Family(
        COMMON
        | {"model_type": "gpt_neo", "hidden_size": 24, "intermediate_size": 40, "num_layers": 2}
        | {"num_heads": 3, "max_position_embeddings": 40}
        | {"attention_types": [[["global", "local"], 1]], "window_size": 7}
    ),
    "llama2": Family(LLAMA | {"rms_norm_eps": 1e-5, "torch_dtype": "float16"}, torch.float16),
    # The wavelengths are 6, 20, 63 and 199 positions: the first is kept, the second blended, the rest slowed.
    "llama3": Family(
        LLAMA
        | {"num_attention_heads": 6, "num_key_value_heads": 2, "head_dim": 8, "tie_word_embeddings": True}
        | {"pad_token_id": PAD, "torch_dtype": "bfloat16", "rope_theta": 100.0}
        | {
            "rope_scaling": {
                "rope_type": "llama3",
                "factor": 8.0,
                "low_freq_factor": 1.0,
                "high_freq_factor": 4.0,
                "original_max_position_embeddings": 32,
            }
        },
        torch.bfloat16,
    ),
    "mistral": Family(LLAMA | {"model_type": "mistral", "num_key_value_heads": 1, "sliding_window": 9}),
    "qwen2": Family(
        LLAMA
        | {"model_type": "qwen2", "num_key_value_heads": 1, "rope_theta": 30.0}
        | {"use_sliding_window": True, "sliding_window": 10, "max_window_layers": 1}
        | {"rope_scaling": {"type": "yarn", "factor": 2.0, "original_max_position_embeddings": 32}},
        shard_size="20KB",
    ),
    "qwen3": Family(
        LLAMA
        | {"model_type": "qwen3", "num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 16}
        | {"tie_word_embeddings": True, "rope_parameters": {"rope_type": "default", "rope_theta": 500.0}}
    ),
    "mixtral": Family(
        LLAMA
        | {"model_type": "mixtral", "num_key_value_heads": 1, "intermediate_size": 12, "num_local_experts": 4}
    ),
    "qwen3_moe": Family(
        LLAMA
        | {
            "model_type": "qwen3_moe",
            "num_key_value_heads": 1,
            "mlp_only_layers": [0],
            "norm_topk_prob": True,
        }
        | {"num_experts": 6, "num_experts_per_tok": 3, "moe_intermediate_size": 8}
    ),
    "deepseek_v2": Family(
        LLAMA
        | {"model_type": "deepseek_v2", "q_lora_rank": 10, "kv_lora_rank": 12, "first_k_dense_replace": 1}
        | {"qk_nope_head_dim": 6, "qk_rope_head_dim": 4, "v_head_dim": 8, "moe_intermediate_size": 6}
        | {"n_routed_experts": 8, "num_experts_per_tok": 3, "routed_scaling_factor": 2.5}
        | {"topk_method": "group_limited_greedy", "n_group": 4, "topk_group": 2}
        | {
            "rope_scaling": {
                "type": "yarn",
                "factor": 4.0,
                "original_max_position_embeddings": 16,
                "mscale": 0.9,
                "mscale_all_dim": 0.7,
            }
        }
    ),
    "gpt_oss": Family(
        LLAMA
        | {
            "model_type": "gpt_oss",
            "num_attention_heads": 4,
            "num_key_value_heads": 2,
            "head_dim": 8,
            "sliding_window": 5,
        }
        | {"intermediate_size": 12, "num_local_experts": 4, "num_experts_per_tok": 2}
    ),
    "llama4": Family(
        LLAMA
        | {"model_type": "llama4_text", "num_key_value_heads": 1, "head_dim": 8, "no_rope_layer_interval": 2}
        | {"attention_chunk_size": 8, "floor_scale": 6, "attn_scale": 0.5}
        | {"intermediate_size": 10, "num_local_experts": 3}
    ),
    "mpt": Family(
        COMMON
        | {"model_type": "mpt", "d_model": 18, "n_heads": 3, "n_layers": 2, "max_seq_len": 400}
        | {"attn_config": {"clip_qkv": 1.5}}
    ),
}


def randomise(model: Any) -> None:
    """Leaves no norm at one and no bias at zero, and makes attention far from uniform."""
    generator = torch.Generator().manual_seed(0)
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            is_gain = parameter.dim() == 1 and name.endswith("weight")
            deviation = 5 if name.endswith("gate_up_proj_bias") else 0.25  # so that GPT-OSS's clamps bind
            parameter.copy_(is_gain + deviation * torch.randn(parameter.shape, generator=generator))


def write_model(family: Family, folder: Path) -> None:
    config_text = json.dumps(family.config, indent=2) + "\n"
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(**json.loads(config_text)))
    randomise(model)
    model.to(family.dtype).save_pretrained(folder, max_shard_size=family.shard_size)
    (folder / "generation_config.json").unlink()
    (folder / "config.json").write_text(config_text)


def load_model(source: Path | str, dtype: torch.dtype = torch.float64) -> Any:
    """In float64, transformers still takes RMS norms, RoPE's angles and some softmaxes in float32."""
    return AutoModelForCausalLM.from_pretrained(
        source, dtype=dtype, attn_implementation="eager", experts_implementation="eager"
    )


def as_in_files(model: Any, tensors: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """Takes apart the experts that transformers has stacked in loading them."""
    if model.config.model_type not in ("mixtral", "qwen3_moe", "deepseek_v2"):
        return tensors
    is_mixtral = model.config.model_type == "mixtral"
    layers = ["w1", "w3", "w2"] if is_mixtral else ["gate_proj", "up_proj", "down_proj"]
    apart = {}
    for own_name, tensor in tensors.items():
        name = (
            own_name.replace(".mlp.", ".block_sparse_moe.")
            if is_mixtral and "lora" not in own_name
            else own_name
        )
        if tensor.dim() < 3:
            apart[name] = tensor
            continue
        experts, _, stack = name.rpartition(".")
        joined = layers[:2] if stack == "gate_up_proj" else layers[2:]
        for expert, matrix in enumerate(tensor):
            for layer, part in zip(joined, matrix.chunk(len(joined)), strict=True):
                apart[f"{experts}.{expert}.{layer}.weight"] = part
    return apart


def mean_loss(model: Any, rows: Sequence[torch.Tensor], labels: Sequence[torch.Tensor]) -> torch.Tensor:
    """Each row is run alone. Labels are unshifted, and -100 where there is no loss."""
    logits = torch.cat([model(input_ids=row[None], use_cache=False).logits[0, :-1] for row in rows])
    return torch.nn.functional.cross_entropy(logits, torch.cat([row[1:] for row in labels]))


def write_expected(folder: Path) -> None:
    input_ids = torch.randint(VOCABULARY, (sum(ROW_LENGTHS),), generator=torch.Generator().manual_seed(1))
    input_ids[4::17] = PAD
    rows = input_ids.split_with_sizes(ROW_LENGTHS)
    model = load_model(folder)
    loss = mean_loss(model, rows, rows)
    gradients = torch.autograd.grad(loss, list(model.parameters()))
    expected = {
        "input_ids": input_ids.int(),
        "row_lengths": torch.tensor(ROW_LENGTHS, dtype=torch.int32),
        "loss": loss.detach().float().reshape(1),
    }
    for name, gradient in as_in_files(
        model, dict(zip(dict(model.named_parameters()), gradients, strict=True))
    ).items():
        expected[f"grad.{name}"] = gradient.float().contiguous()
    save_file(expected, folder / "expected.safetensors")


def main() -> None:
    logging.disable_progress_bar()
    for name in sys.argv[1:] or FAMILIES:
        folder = OUTPUT / name
        shutil.rmtree(folder, ignore_errors=True)
        write_model(FAMILIES[name], folder)
        write_expected(folder)


if __name__ == "__main__":
    main()
