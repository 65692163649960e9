"""Writes tests/fixtures/models/mllama: a tiny Llama 3.2 Vision, and what transformers makes of some rows.

expected.safetensors is as make_model_fixtures.py describes, but a row's targets leave out its image tokens.
It also holds `picture.N` (height, width and RGB, in the order of their tokens), and `tower` (the tower's
output for the first).
"""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from make_model_fixtures import OUTPUT, PAD, VOCABULARY, randomise
from PIL import Image
from safetensors.torch import save_file
from transformers import AutoConfig, MllamaForConditionalGeneration
from transformers.models.mllama import processing_mllama as masks
from transformers.models.mllama.image_processing_pil_mllama import MllamaImageProcessorPil
from transformers.utils import logging

IMAGE = VOCABULARY
TILE = 8
CONFIG = {
    "model_type": "mllama",
    "image_token_index": IMAGE,
    "text_config": {"vocab_size": VOCABULARY, "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": PAD}
    | {"hidden_size": 16, "intermediate_size": 20, "num_attention_heads": 2, "num_key_value_heads": 1}
    | {"num_hidden_layers": 4, "cross_attention_layers": [1, 3], "max_position_embeddings": 128},
    "vision_config": {"hidden_size": 12, "intermediate_size": 16, "attention_heads": 2, "norm_eps": 0.01}
    | {"num_hidden_layers": 3, "num_global_layers": 1, "intermediate_layers_indices": [0, 2]}
    | {"image_size": TILE, "patch_size": 4, "vision_output_dim": 36},
}
PROCESSOR = {
    "image_processor_type": "MllamaImageProcessor",
    "processor_class": "MllamaProcessor",
    "size": {"height": TILE, "width": TILE},
    "image_mean": [0.4, 0.5, 0.6],
    "image_std": [0.3, 0.25, 0.2],
}
# Each row's length, and the place, width and height of each of its pictures.
ROWS: list[tuple[int, list[tuple[int, int, int]]]] = [
    (9, [(3, 13, 6)]),
    (6, []),
    (21, [(2, 5, 7), (3, 9, 30), (12, 40, 37)]),
    (5, [(0, 22, 7)]),
]
STARTS_IN_FILES = {"model.language_model.": "language_model.model.", "lm_head.": "language_model.lm_head."}


def name_in_files(name: str) -> str:
    for start, in_files in STARTS_IN_FILES.items():
        if name.startswith(start):
            return in_files + name.removeprefix(start)
    return name.removeprefix("model.")


def random_picture(width: int, height: int) -> Image.Image:
    generator = np.random.default_rng([width, height])
    return Image.fromarray(generator.integers(256, size=(height, width, 3), dtype=np.uint8))


def write_model(folder: Path) -> None:
    """Under the names of the published checkpoints."""
    model = MllamaForConditionalGeneration(AutoConfig.for_model(**json.loads(json.dumps(CONFIG))))
    randomise(model)
    folder.mkdir(exist_ok=True)
    tensors = {name_in_files(name): tensor for name, tensor in model.state_dict().items()}
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    (folder / "config.json").write_text(json.dumps(CONFIG, indent=2) + "\n")
    (folder / "preprocessor_config.json").write_text(json.dumps(PROCESSOR, indent=2) + "\n")


def load_model(folder: Path) -> Any:
    model, report = MllamaForConditionalGeneration.from_pretrained(
        folder, dtype=torch.float64, attn_implementation="eager", output_loading_info=True
    )
    if any(report.values()):
        raise ValueError(f"{folder}: {report}")
    return model


def inputs_of(folder: Path, ids: list[int], pictures: Sequence[Image.Image]) -> dict[str, torch.Tensor]:
    """What MllamaProcessor makes of one row."""
    if not pictures:
        return {"input_ids": torch.tensor([ids])}
    inputs = dict(MllamaImageProcessorPil.from_pretrained(folder)([list(pictures)], return_tensors="pt"))
    mask = masks.convert_sparse_cross_attention_mask_to_dense(
        [masks.get_cross_attention_token_mask(ids, IMAGE)], inputs.pop("num_tiles"), 4, len(ids)
    )
    return inputs | {"input_ids": torch.tensor([ids]), "cross_attention_mask": torch.tensor(mask)}


def mean_loss(
    model: Any, rows: Sequence[dict[str, torch.Tensor]], labels: Sequence[list[int]]
) -> torch.Tensor:
    """Each row is run alone."""
    logits = torch.cat([model(**row, use_cache=False).logits[0, :-1] for row in rows])
    return torch.nn.functional.cross_entropy(
        logits, torch.tensor([label for row in labels for label in row[1:]])
    )


def write_expected(folder: Path) -> None:
    generator = torch.Generator().manual_seed(1)
    rows, labels, pictures = [], [], []
    for length, places in ROWS:
        ids = torch.randint(VOCABULARY, (length,), generator=generator).tolist()
        for place, _, _ in places:
            ids[place] = IMAGE
        own = [random_picture(width, height) for _, width, height in places]
        rows.append(inputs_of(folder, ids, own))
        labels.append([-100 if token == IMAGE else token for token in ids])
        pictures += own
    model = load_model(folder)
    loss = mean_loss(model, rows, labels)
    loss.backward()  # type: ignore[no-untyped-call]
    first = {key: rows[0][key] for key in ("pixel_values", "aspect_ratio_ids", "aspect_ratio_mask")}
    expected = {
        "input_ids": torch.cat([row["input_ids"][0] for row in rows]).int(),
        "row_lengths": torch.tensor([length for length, _ in ROWS], dtype=torch.int32),
        "loss": loss.detach().float().reshape(1),
        "tower": model.model.vision_model(**first).last_hidden_state.detach().float().contiguous(),
    }
    expected |= {f"picture.{i}": torch.tensor(np.array(picture)) for i, picture in enumerate(pictures)}
    expected |= {f"grad.{name}": parameter.grad.float() for name, parameter in model.named_parameters()}
    save_file(expected, folder / "expected.safetensors")


def main() -> None:
    logging.disable_progress_bar()
    folder = OUTPUT / "mllama"
    shutil.rmtree(folder, ignore_errors=True)
    write_model(folder)
    write_expected(folder)


if __name__ == "__main__":
    main()
