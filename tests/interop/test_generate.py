"""Greedy generation with the KV cache gives transformers' tokens."""

import random

import pytest
from harness import assert_same_greedy_tokens, greedy_tokens, load_adapter, random_text, write_adapter
from make_model_fixtures import load_model
from tokenizers import Tokenizer

NEW_TOKENS = 24  # more than any tiny model's window


@pytest.fixture
def endless_model(family, tiny_model):
    """It has room for long prompts, no token that ends an answer, and its own head, or it repeats itself."""
    limit = {"gpt2": "n_positions", "mpt": "max_seq_len"}.get(family, "max_position_embeddings")
    model = tiny_model(family, eos_token_id=None, tie_word_embeddings=False, **{limit: 400})
    (model / "tokenizer_config.json").unlink()
    return model


def check(model, reference, prompt_length, **options):
    tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))
    prompts = (random_text(random.Random(seed), prompt_length) for seed in range(50))
    prompt = next(
        text for text in prompts if len(set(greedy_tokens(reference, tokenizer, text, NEW_TOKENS))) > 2
    )
    assert_same_greedy_tokens(reference, tokenizer, prompt, NEW_TOKENS, model=model, **options)


@pytest.mark.parametrize("prompt_length", [1, 300])
def test_greedy_tokens_are_transformers(endless_model, prompt_length):
    check(endless_model, load_model(endless_model), prompt_length)


def test_greedy_tokens_with_an_adapter_are_pefts(endless_model, tmp_path):
    adapter = write_adapter(endless_model, tmp_path / "adapter")
    check(endless_model, load_adapter(endless_model, adapter), 5, adapter=adapter)
