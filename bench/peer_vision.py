"""What peer.py does differently for Llama 3.2 Vision. Each row opens with one image of the most tiles."""

from typing import Any

import torch
from transformers import MllamaForConditionalGeneration


def sees(config: Any) -> bool:
    return bool(config.model_type == "mllama")


def make_seeing_model(config: Any, dtype: torch.dtype) -> Any:
    model = MllamaForConditionalGeneration._from_config(config, dtype=dtype)
    model.config.text_config.use_cache = False
    return model


def image_inputs(model: Any, tokens: torch.Tensor) -> dict[str, torch.Tensor]:
    """The model's other arguments. It makes the first of each row's tokens the image's."""
    vision = model.config.vision_config
    rows, length = tokens.shape
    tiles, side = vision.max_num_tiles, vision.image_size
    tokens[:, 0] = model.config.image_token_index
    with tokens.device:
        return {
            "pixel_values": torch.randn(rows, 1, tiles, vision.num_channels, side, side, dtype=model.dtype),
            "aspect_ratio_ids": torch.full((rows, 1), tiles),  # one tile down, and the most across
            "aspect_ratio_mask": torch.ones(rows, 1, tiles, dtype=torch.long),
            "cross_attention_mask": torch.ones(rows, length, 1, tiles, dtype=torch.long),
        }
