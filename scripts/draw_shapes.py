#!/usr/bin/env python3
"""Has hone pretrain a small diffusion model on captioned shapes, and checks what it draws for each caption.

The pictures are made here. hone trains the denoiser alone, so PyTorch first fits a small autoencoder; the
text encoders keep their random weights. FOLDER gets the run, and shapes.png with one sample for each caption.
The exit status is 1 if a sample has another colour or shape than its caption's.
"""

import argparse
import itertools
import json
import os
import random
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageDraw
from tiny_pipelines import config_of, pipeline_of

SIDE = 32
COLOURS = {"red": (220, 30, 30), "green": (30, 160, 60), "blue": (30, 60, 220), "yellow": (240, 200, 0)}
SHAPES = ["circle", "square", "triangle"]
KINDS = list(itertools.product(SHAPES, COLOURS))
PLACES = [
    (size, x, y)
    for size in range(16, 23, 2)
    for x in range(2, SIDE - 1 - size)
    for y in range(2, SIDE - 1 - size)
]
WIDER: dict[str, dict[str, dict[str, Any]]] = {
    "sdxl": {
        "unet": {"block_out_channels": [32, 64, 128], "attention_head_dim": [1, 2, 4], "norm_num_groups": 8,
                 "cross_attention_dim": 128, "projection_class_embeddings_input_dim": 88},
        "text_encoder_2": {"hidden_size": 64, "projection_dim": 64},
    },
    "flux": {
        "transformer": {"num_attention_heads": 4, "attention_head_dim": 32, "axes_dims_rope": [4, 14, 14],
                        "joint_attention_dim": 64, "pooled_projection_dim": 64},
        "text_encoder_2": {"d_model": 64},
    },
}  # fmt: skip


def picture_of(shape: str, colour: str, place: tuple[int, int, int]) -> Image.Image:
    size, left, top = place
    right, bottom = left + size - 1, top + size - 1
    picture = Image.new("RGB", (SIDE, SIDE), "white")
    pen = ImageDraw.Draw(picture)
    if shape == "triangle":
        pen.polygon([(left, bottom), (right, bottom), ((left + right) / 2, top)], COLOURS[colour])
    else:
        (pen.ellipse if shape == "circle" else pen.rectangle)((left, top, right, bottom), COLOURS[colour])
    return picture


def as_tensor(pictures: list[Image.Image]) -> torch.Tensor:
    return (
        torch.from_numpy(np.stack([np.asarray(picture) for picture in pictures])).permute(0, 3, 1, 2) / 127.5
        - 1
    )


def fit_autoencoder(vae: Any, pixels: torch.Tensor) -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    vae, pixels = vae.to(device), pixels.to(device)
    optimizer = torch.optim.Adam(vae.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, total_steps=400)
    for _ in range(schedule.total_steps):
        batch = pixels[torch.randint(len(pixels), (8,))]
        moments = vae.encode(batch).latent_dist
        loss = (vae.decode(moments.sample()).sample - batch).square().mean() + 1e-7 * moments.kl().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    with torch.no_grad():
        deviation = vae.encode(pixels[::8]).latent_dist.mean.std().item()
    vae.register_to_config(scaling_factor=1 / deviation)


def write_model_and_pictures(kind: str, folder: Path) -> None:
    torch.manual_seed(0)
    random.seed(0)
    (folder / "pictures").mkdir(parents=True)
    pictures = []
    for number, (shape, colour) in enumerate(KINDS * 64):
        pictures.append(picture_of(shape, colour, random.choice(PLACES)))
        pictures[-1].save(folder / f"pictures/{number}.png")
        (folder / f"pictures/{number}.txt").write_text(f"{colour} {shape}")
    config = config_of(kind)
    for part, wider in (
        WIDER[kind] | {"text_encoder": {"hidden_size": 64}, "vae": {"block_out_channels": [16, 32]}}
    ).items():
        config[part] |= wider
    pipeline = pipeline_of(config)
    fit_autoencoder(pipeline.vae, as_tensor(pictures))
    pipeline.save_pretrained(folder / "start")


def nearest_kinds(samples: list[Image.Image]) -> list[tuple[str, str]]:
    """Of all the pictures that the data could hold."""
    every = as_tensor([picture_of(*kind, place) for kind in KINDS for place in PLACES])
    nearest = torch.cdist(as_tensor(samples).flatten(1), every.flatten(1)).argmin(1)
    return [KINDS[index // len(PLACES)] for index in nearest.tolist()]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=WIDER)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--hone", default=os.environ.get("HONE", "build/hone"))
    parser.add_argument("--steps", type=int, default=3000)
    args = parser.parse_args()

    write_model_and_pictures(args.kind, args.folder)
    options = {
        "model": args.folder / "start", "dataset": args.folder / "pictures", "max_steps": args.steps,
        "output_dir": args.folder / "run", "mode": "pretrain", "resolution": SIDE, "max_seq_length": 20,
        "per_device_train_batch_size": 32, "learning_rate": 1e-3, "warmup_steps": 100, "master_weights": True,
        "proportion_empty_prompts": 0.1 if args.kind == "sdxl" else 0, "save_steps": args.steps,
    }  # fmt: skip
    words = [f"--{name}={value}" for name, value in options.items()]
    captions = [f"{colour} {shape}" for shape, colour in KINDS]
    subprocess.run([args.hone, "train", *words, "--validation_prompt", *captions], check=True)

    index = [
        json.loads(line) for line in (args.folder / "run/samples/samples.jsonl").read_text().splitlines()
    ]
    samples: list[Image.Image] = [
        Image.open(args.folder / "run/samples" / row["file_name"]) for row in index[-len(KINDS) :]
    ]
    sheet = Image.new("RGB", (len(COLOURS) * SIDE, len(SHAPES) * SIDE))
    for number, sample in enumerate(samples):
        sheet.paste(sample, (number % len(COLOURS) * SIDE, number // len(COLOURS) * SIDE))
    sheet.resize((4 * sheet.width, 4 * sheet.height), Image.Resampling.NEAREST).save(
        args.folder / "shapes.png"
    )
    right = sum(seen == kind for seen, kind in zip(nearest_kinds(samples), KINDS, strict=True))
    print(f"{right} of {len(KINDS)} samples have their caption's colour and shape")
    return int(right < len(KINDS))


if __name__ == "__main__":
    sys.exit(main())
