"""The loss and every gradient in fp32, against transformers and PEFT in float64."""

import random

import pytest
from harness import load_adapter, random_text, write_adapter, write_rows
from make_model_fixtures import FAMILIES, load_model

FULL = {"mode": "full", "save_dtype": "float32"}
LINEAR = {"rope_type": "linear", "factor": 4.0}
LLAMA3 = FAMILIES["llama3"].config["rope_scaling"] | {"original_max_position_embeddings": 256}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 256}


def test_full_training_has_transformers_gradients(family, tiny_model, dataset, assert_same_gradients):
    model = tiny_model(family)
    assert_same_gradients(model, load_model(model), dataset, **FULL)


def test_lora_has_pefts_gradients(family, tiny_model, dataset, tmp_path, assert_same_gradients):
    model = tiny_model(family)
    adapter = write_adapter(model, tmp_path / "adapter")
    assert_same_gradients(model, load_adapter(model, adapter), dataset, adapter=adapter)


@pytest.mark.parametrize(
    ("base", "changes"),
    [
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True, "activation_function": "gelu"}),
        ("gpt2", {"scale_attn_weights": False, "tie_word_embeddings": False, "n_inner": None}),
        ("gpt_neo", {"attention_types": [[["local"], 2]], "window_size": 2, "layer_norm_epsilon": 0.1}),
        ("llama2", {"attention_bias": True, "mlp_bias": True, "rms_norm_eps": 0.1}),
        ("llama2", {"hidden_size": 30, "intermediate_size": 37}),
        ("mistral", {"sliding_window": None}),
        ("qwen2", {"use_sliding_window": False}),
        ("qwen2", {"layer_types": ["sliding_attention", "full_attention"]}),
        ("mixtral", {"sliding_window": 6, "num_experts_per_tok": 4, "hidden_act": "gelu"}),
        ("qwen3_moe", {"norm_topk_prob": False, "mlp_only_layers": [], "decoder_sparse_step": 2}),
        (
            "qwen3_moe",
            {
                "use_sliding_window": True,
                "sliding_window": 4,
                "num_experts": 64,
                "num_experts_per_tok": 1,
                "norm_topk_prob": False,
            },
        ),
        ("deepseek_v2", {"q_lora_rank": None, "topk_method": "greedy", "first_k_dense_replace": 0}),
        ("deepseek_v2", {"attention_bias": True, "mlp_bias": True, "n_shared_experts": 1}),
        ("gpt_oss", {"layer_types": ["full_attention", "sliding_attention"], "attention_bias": False}),
        (
            "llama4",
            {
                "interleave_moe_layer_step": 2,
                "intermediate_size_mlp": 20,
                "use_qk_norm": False,
                "num_experts_per_tok": 2,
            },
        ),
        ("llama4", {"no_rope_layers": [0, 1], "attn_temperature_tuning": False}),
        ("mpt", {"attn_config": {"softmax_scale": 0.05}, "d_model": 448, "n_heads": 4, "n_layers": 1}),
        (
            "qwen3",
            {"attention_bias": True, "use_sliding_window": True, "sliding_window": 5, "max_window_layers": 0},
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else next(iter(value)),
)
def test_config_fields_mean_what_they_do_in_transformers(
    base, changes, tiny_model, dataset, assert_same_gradients
):
    model = tiny_model(base, **changes)
    assert_same_gradients(model, load_model(model), dataset, **FULL)


@pytest.mark.parametrize(
    "rope",
    [
        pytest.param({"rope_theta": 300.0}, id="v4-default"),
        pytest.param(
            {"rope_theta": 300.0, "rope_scaling": {"type": "linear", "factor": 4.0}}, id="old-linear"
        ),
        pytest.param({"rope_theta": 300.0, "rope_scaling": LINEAR}, id="v4-linear"),
        pytest.param({"rope_theta": 300.0, "rope_scaling": LLAMA3}, id="v4-llama3"),
        pytest.param({"rope_parameters": {"rope_theta": 300.0, "rope_type": "default"}}, id="v5-default"),
        pytest.param({"rope_parameters": {"rope_theta": 300.0} | LINEAR}, id="v5-linear"),
        pytest.param({"rope_parameters": {"rope_theta": 300.0} | LLAMA3}, id="v5-llama3"),
        pytest.param({"rope_parameters": {"rope_theta": 300.0} | YARN}, id="v5-yarn"),
    ],
)
def test_rope_is_right_far_into_a_row_in_each_spelling(rope, tiny_model, tmp_path, assert_same_gradients):
    model = tiny_model("llama2", max_position_embeddings=1024, **rope)
    generator = random.Random(0)
    row = {"prompt": random_text(generator, 520), "completion": random_text(generator, 80)}
    assert_same_gradients(model, load_model(model), write_rows(tmp_path / "long.jsonl", [row]), **FULL)
