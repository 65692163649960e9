"""Tiny diffusers pipelines like SDXL and FLUX, with random weights and a token for each letter."""

import json
import string
from pathlib import Path
from typing import Any

import diffusers
import transformers
from tokenizers import pre_tokenizers

FIXTURES = Path(__file__).resolve().parents[1] / "tests/fixtures/pipelines"


def config_of(kind: str) -> dict[str, Any]:
    """For "sdxl" or "flux". It has each part's config under the part's name."""
    return dict(json.loads((FIXTURES / f"{kind}.json").read_text()))


def clip_tokenizer(pad: str) -> Any:
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    spellings = [*letters, *(letter + "</w>" for letter in letters), "<|startoftext|>", "<|endoftext|>"]
    vocabulary = {spelling: i for i, spelling in enumerate(spellings)}
    return transformers.CLIPTokenizer(vocab=vocabulary, merges=[], pad_token=pad, model_max_length=20)


def t5_tokenizer() -> Any:
    pieces = [(piece, -1.0) for piece in ["<pad>", "</s>", "<unk>", "\u2581", *string.ascii_lowercase]]
    return transformers.T5Tokenizer(vocab=pieces, extra_ids=0, model_max_length=512)


def pipeline_of(config: dict[str, Any]) -> Any:
    parts = {
        "vae": diffusers.AutoencoderKL(**config["vae"]),
        "text_encoder": transformers.CLIPTextModel(transformers.CLIPTextConfig(**config["text_encoder"])),
        "tokenizer": clip_tokenizer("<|endoftext|>"),
    }
    second = config["text_encoder_2"]
    if "unet" in config:
        parts["text_encoder_2"] = transformers.CLIPTextModelWithProjection(
            transformers.CLIPTextConfig(**second)
        )
        parts["tokenizer_2"] = clip_tokenizer("!")
        parts["unet"] = diffusers.UNet2DConditionModel(**config["unet"])
        parts["scheduler"] = diffusers.EulerDiscreteScheduler(**config["scheduler"])
    else:
        parts["text_encoder_2"] = transformers.T5EncoderModel(transformers.T5Config(**second))
        parts["tokenizer_2"] = t5_tokenizer()
        parts["transformer"] = diffusers.FluxTransformer2DModel(**config["transformer"])
        parts["scheduler"] = diffusers.FlowMatchEulerDiscreteScheduler(**config["scheduler"])
    pipeline = getattr(diffusers, config["_class_name"])(**parts)
    pipeline.set_progress_bar_config(disable=True)
    return pipeline
