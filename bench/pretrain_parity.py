#!/usr/bin/env python3
"""Pretrains a small Llama on real text with hone and with PyTorch, from one start and on the same batches.

In bf16, PyTorch keeps fp32 weights under autocast, and hone runs both with and without --master_weights,
and with --fp8 in FP8 too. PyTorch scores every result on the held-out rows. The exit status is 1 if a loss is
over 1% from PyTorch's, or 2% in FP8.
"""

import argparse
import gzip
import json
import lzma
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import LlamaConfig, LlamaForCausalLM, get_scheduler
from transformers.utils import logging
from workloads import as_arguments

TOLERANCE = 0.01
FP8_TOLERANCE = 0.02
VOCABULARY = 4096
HEAD_WIDTH = 64
CHARACTERS_PER_TOKEN = 3  # a little low, so that most rows are not cut and their lengths differ
HELD_OUT_BATCHES = 16
LEARNING_RATE = 6e-4
WEIGHT_DECAY = 0.1
NO_LABEL = -100


@dataclass(frozen=True)
class Outcome:
    losses: list[float]  # one for each step
    held_out: float

    @property
    def last(self) -> float:
        """The mean loss of the last tenth of the steps."""
        return statistics.fmean(self.losses[-max(1, len(self.losses) // 10) :])


def read_text(path: Path) -> str:
    data = path.read_bytes()
    data = (
        lzma.decompress(data)
        if path.suffix == ".xz"
        else gzip.decompress(data)
        if path.suffix == ".gz"
        else data
    )
    return data.decode(errors="replace")


def cut_rows(args: argparse.Namespace) -> tuple[list[str], list[str]]:
    """The rows to train on and the rows held out, both in whole batches."""
    text = re.sub(r"[ \t]+", " ", "\n".join(read_text(path) for path in args.text))
    size = CHARACTERS_PER_TOKEN * args.length
    rows = [text[start : start + size] for start in range(0, len(text) - size, size)]
    random.Random(0).shuffle(rows)
    held_out = HELD_OUT_BATCHES * args.batch
    batches = min(args.steps, (len(rows) - held_out) // args.batch)
    if batches < 1:
        raise SystemExit(f"error: the text has {len(text):,} characters, too few to hold some out")
    return rows[held_out : held_out + batches * args.batch], rows[:held_out]


def learn_tokenizer(rows: list[str]) -> Any:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=VOCABULARY, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(rows, trainer)
    return tokenizer


def make_batches(rows: list[str], tokenizer: Any, args: argparse.Namespace) -> torch.Tensor:
    """Labels as [batch, row, position]. Padding follows a row's tokens, which therefore never see it."""
    padded = [(row.ids + [NO_LABEL] * args.length)[: args.length] for row in tokenizer.encode_batch(rows)]
    return torch.tensor(padded, device=args.torch_device).view(-1, args.batch, args.length)


def write_start(folder: Path, tokenizer: Any, args: argparse.Namespace) -> None:
    config = LlamaConfig(
        vocab_size=VOCABULARY,
        num_hidden_layers=args.layers,
        hidden_size=args.heads * HEAD_WIDTH,
        intermediate_size=3 * args.heads * HEAD_WIDTH,
        num_attention_heads=args.heads,
        num_key_value_heads=args.kv_heads,
        max_position_embeddings=args.length,
    )
    torch.manual_seed(0)
    LlamaForCausalLM(config).bfloat16().save_pretrained(folder)  # so that no precision has to round the start
    tokenizer.save(str(folder / "tokenizer.json"))


def load_model(folder: Path, args: argparse.Namespace) -> Any:
    return LlamaForCausalLM.from_pretrained(folder, dtype=torch.float32).to(args.torch_device)


def batch_loss(model: Any, labels: torch.Tensor) -> Any:
    return model(input_ids=labels.clamp(min=0), labels=labels, use_cache=False).loss


def held_out_loss(model: Any, batches: torch.Tensor) -> float:
    targets = (batches[..., 1:] != NO_LABEL).sum(dim=(1, 2))
    with torch.no_grad():
        losses = torch.stack([batch_loss(model, labels) for labels in batches])
    return float((losses * targets).sum() / targets.sum())


def train_in_pytorch(model: Any, batches: torch.Tensor, args: argparse.Namespace) -> list[float]:
    groups = [
        {"params": [p for p in model.parameters() if p.dim() > 1], "weight_decay": WEIGHT_DECAY},
        {"params": [p for p in model.parameters() if p.dim() == 1], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, lr=LEARNING_RATE, fused=True)
    schedule = get_scheduler("cosine", optimizer, args.warmup_steps, args.steps)
    model.train()
    losses = []
    for step in range(args.steps):
        with torch.autocast(model.device.type, torch.bfloat16, enabled=args.precision == "bf16"):
            loss = batch_loss(model, batches[step % len(batches)])
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), max_norm=1.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        losses.append(loss.detach())
    return torch.stack(losses).tolist()


def train_in_hone(paths: dict[str, Path], switches: list[str], args: argparse.Namespace) -> list[float]:
    options = paths | {
        "mode": "full",
        "device": args.device,
        "precision": args.precision,
        "shuffle": "false",
        "append_eos": "false",
        "max_seq_length": args.length,
        "per_device_train_batch_size": args.batch,
        "max_steps": args.steps,
        "learning_rate": LEARNING_RATE,
        "weight_decay": WEIGHT_DECAY,
        "lr_scheduler_type": "cosine",
        "warmup_steps": args.warmup_steps,
        "logging_steps": 1,
        "save_dtype": "float32",
    }
    run = subprocess.run(
        [args.hone, "train", *as_arguments(options), *switches], capture_output=True, text=True
    )
    if run.returncode != 0:
        raise SystemExit(f"{run.stderr[-2000:]}\nerror: hone train ended with status {run.returncode}")
    state = json.loads((paths["output_dir"] / "trainer_state.json").read_text())
    return [entry["loss"] for entry in state["log_history"] if "loss" in entry]


def report(name: str, ours: Outcome, theirs: Outcome) -> bool:
    """Prints a row of the table, and says whether it is within the tolerance."""
    last, held_out = ours.last / theirs.last - 1, ours.held_out / theirs.held_out - 1
    print(
        f"| {name} | {ours.losses[0]:.4f} | {ours.last:.4f} | {last:+.3%} "
        f"| {ours.held_out:.4f} | {held_out:+.3%} |",
        flush=True,
    )
    tolerance = FP8_TOLERANCE if "fp8" in name else TOLERANCE
    return len(ours.losses) == len(theirs.losses) and max(abs(last), abs(held_out)) <= tolerance


def compare(folder: Path, args: argparse.Namespace) -> bool:
    rows, held_out_rows = cut_rows(args)
    tokenizer = learn_tokenizer(rows)
    batches, held_out = make_batches(rows, tokenizer, args), make_batches(held_out_rows, tokenizer, args)
    start, dataset = folder / "start", folder / "rows.jsonl"
    write_start(start, tokenizer, args)
    dataset.write_text("".join(json.dumps({"text": row}) + "\n" for row in rows))

    model = load_model(start, args)
    device = "the CPU" if model.device.type == "cpu" else torch.cuda.get_device_name(model.device)
    print(
        f"On {device}, in {args.precision}: {model.num_parameters():,} parameters, {args.steps} steps of "
        f"{args.batch} rows, from {sum(map(len, rows)):,} characters of text.\n\n"
        "| Trainer | First step | Last tenth | Against PyTorch | Held out | Against PyTorch |\n"
        "| --- | ---: | ---: | ---: | ---: | ---: |"
    )
    theirs = Outcome(train_in_pytorch(model, batches, args), held_out_loss(model, held_out))
    verdicts = [report("PyTorch", theirs, theirs)]
    variants: list[list[str]] = [[], ["--master_weights"]] if args.precision == "bf16" else [[]]
    variants += [["--precision", "fp8"]] if args.fp8 else []
    for index, switches in enumerate(variants):
        output = folder / f"output-{index}"
        losses = train_in_hone({"model": start, "dataset": dataset, "output_dir": output}, switches, args)
        ours = Outcome(losses, held_out_loss(load_model(output, args), held_out))
        verdicts.append(report(" ".join(["hone", *switches]), ours, theirs))
    return all(verdicts)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", nargs="+", type=Path, help="text files: plain, .gz or .xz")
    parser.add_argument(
        "--hone", default=os.environ.get("HONE", str(Path(__file__).parent / "../build/hone"))
    )
    gpu = "hip" if torch.version.hip else "cuda"
    parser.add_argument("--device", default=gpu if torch.cuda.is_available() else "cpu")
    parser.add_argument("--precision", choices=["bf16", "fp32"], help="by default bf16 on a GPU, else fp32")
    parser.add_argument("--fp8", action="store_true")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--batch", type=int, default=16, help="rows in a step")
    parser.add_argument("--length", type=int, default=512, help="the most tokens in a row")
    parser.add_argument("--layers", type=int, default=6)
    parser.add_argument("--heads", type=int, default=6, help=f"each adds {HEAD_WIDTH} to the width")
    parser.add_argument("--kv-heads", type=int, default=2)
    args = parser.parse_args()
    args.precision = args.precision or ("fp32" if args.device == "cpu" else "bf16")
    args.torch_device = args.device.replace("hip", "cuda")  # PyTorch's name for both
    args.warmup_steps = args.steps // 10
    return args


def main() -> None:
    args = parse_arguments()
    logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as folder:
        if not compare(Path(folder), args):
            sys.exit("error: hone's losses are too far from PyTorch's")


if __name__ == "__main__":
    main()
