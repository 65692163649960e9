#!/usr/bin/env python3
"""Holds two NCCL ranks under torchrun to one rank's result and to their plan, and prints Markdown tables.

Both ranks use one NVIDIA card, which nothing else should be using. NCCL allows that when it takes them for
two hosts, so they talk through sockets: this checks results and memory, and says nothing of speed. The exit
status is 1 if a check fails.
"""

import argparse
import itertools
import json
import os
import random
import socket
import string
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from memory import GIB, watched
from safetensors.torch import load_file
from tokenizers import Tokenizer, models
from workloads import DEFAULT_HONE, as_arguments, read_models, run_hone

MODES = ["lora", "qlora", "full"]
SHARDS = ["none", "optimizer", "full"]
TOLERANCE = 1e-5
SMALL_SHAPE = {"num_hidden_layers": 4, "hidden_size": 1024, "intermediate_size": 4096, "vocab_size": 4096}
SMALL_SHAPE |= {"num_attention_heads": 16, "num_key_value_heads": 4, "tie_word_embeddings": False}
LARGE_MODELS = {"lora": "llama-3.2-3b", "qlora": "llama-3.1-8b", "full": "llama-3.2-1b"}


def on_two_ranks(command: list[str]) -> list[str]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        place = ["--master-addr", "127.0.0.1", "--master-port", str(probe.getsockname()[1])]
    apart = 'NCCL_HOSTID=host$RANK NCCL_IB_DISABLE=1 exec "$@"'
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--no-python", "--nproc-per-node", "2"]
    return [*torchrun, *place, "sh", "-c", apart, "sh", *command]


def write_inputs(folder: Path, hone: str) -> dict[str, Any]:
    """A small Llama with random weights, and 25 rows: the last step of an epoch leaves one rank no row."""
    (folder / "config.json").write_text(json.dumps(read_models()["llama-3.2-1b"] | SMALL_SHAPE))
    tokenizer = Tokenizer(models.BPE({letter: i for i, letter in enumerate(string.ascii_letters)}, []))
    tokenizer.save(str(folder / "tokenizer.json"))
    generator = random.Random(0)
    texts = ("".join(generator.choices(string.ascii_letters, k=20 + 9 * i)) for i in range(25))
    (folder / "rows.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    options = {"dataset": folder / "rows.jsonl", "append_eos": False, "max_seq_length": 256}
    options |= {"device": "cuda:0", "memory": "6GiB", "host_memory": "4GiB", "save_strategy": "no"}
    start = {"model": folder, "mode": "pretrain", "max_steps": 1, "output_dir": folder / "model"}
    run_hone(hone, "train", options | start)
    options |= {"model": folder / "model", "save_dtype": "fp32", "max_steps": 6, "logging_steps": 1}
    return options | {"learning_rate": 1e-3, "adam_epsilon": 1e-4, "per_device_train_batch_size": 2}


def outcome_of(command: list[str], folder: Path) -> tuple[torch.Tensor, torch.Tensor]:
    """The losses, and all the weights in one row."""
    child = subprocess.run(command, capture_output=True, text=True, timeout=200, check=False)
    if child.returncode != 0:
        raise SystemExit(f"error: {' '.join(command)}\n{child.stderr[-3000:]}")
    log = json.loads((folder / "trainer_state.json").read_text())["log_history"]
    weights = load_file(next(folder.glob("*.safetensors")))
    losses = torch.tensor([entry["loss"] for entry in log if "loss" in entry], dtype=torch.float64)
    return losses, torch.cat([weights[name].flatten() for name in sorted(weights)]).double()


def check_results(folder: Path, args: argparse.Namespace) -> bool:
    """In bf16 the order of sums matters more, so those errors are shown beside one rank's own."""
    shared = write_inputs(folder, args.hone)

    def train(case: tuple[str, str, str]) -> tuple[torch.Tensor, torch.Tensor]:
        precision, mode, way = case
        output = folder / "-".join(case)
        options = shared | {"precision": precision, "mode": mode, "output_dir": output}
        options |= {"lora_dropout": 0.1} if "lora" in mode else {}
        if way in SHARDS:
            options |= {"shard": way, "gradient_accumulation_steps": 2}
        else:
            rows = 8 if way == "one" else 2
            options |= {"per_device_train_batch_size": rows, "gradient_accumulation_steps": 8 // rows}
        command = [args.hone, "train", *as_arguments(options)]
        return outcome_of(on_two_ranks(command) if way in SHARDS else command, output)

    cases = list(itertools.product(["fp32", "bf16"], MODES, ["one", "split", *SHARDS]))
    with ThreadPoolExecutor(args.jobs) as pool:
        outcomes = dict(zip(cases, pool.map(train, cases), strict=True))

    print("| Precision | Mode | Ranks | Error of the losses | Of the weights |\n|---|---|---|---:|---:|")
    passed = True
    for (precision, mode, way), outcome in outcomes.items():
        if way == "one":
            continue
        pairs = zip(outcome, outcomes[precision, mode, "one"], strict=True)
        errors = [float((ours - theirs).norm() / theirs.norm()) for ours, theirs in pairs]
        passed &= precision != "fp32" or all(error <= TOLERANCE for error in errors)
        ranks = f"2, --shard {way}" if way in SHARDS else "1, with its batch split"
        print(f"| {precision} | {mode} | {ranks} | {errors[0]:.1e} | {errors[1]:.1e} |", flush=True)
    return passed


def check_memory(folder: Path, args: argparse.Namespace) -> bool:
    """The ranks have one plan, so each is given half of the most that the card held."""
    print(
        "| Model | Mode | --shard | Planned, GiB | On the card | Sent a step |\n|---|---|---|---:|---:|---:|"
    )
    passed = True
    for mode, shard in itertools.product(MODES, SHARDS):
        config = folder / "large.json"
        config.write_text(json.dumps(read_models()[LARGE_MODELS[mode]]))
        options = {"model": config, "device": "cuda:0", "mode": mode, "shard": shard, "memory": "30GiB"}
        options |= {"per_device_train_batch_size": 1, "max_seq_length": 2048, "max_steps": 2}
        plan = run_hone(args.hone, "plan", options | {"world_size": 2})
        result = watched(on_two_ranks([args.hone, "bench", *as_arguments(options), "--json"]), "0", 120)
        if "error" in result:
            raise SystemExit(f"error: {mode} with --shard {shard}: {result['error']}")
        passed &= all(result[field] == plan[field] for field in ("device_bytes", "sent_bytes"))
        passed &= result["card_bytes"] / 2 <= plan["device_bytes"] + plan["margin_bytes"]
        sizes = (plan["device_bytes"], result["card_bytes"] / 2, plan["sent_bytes"])
        cells = [LARGE_MODELS[mode], mode, shard, *(f"{size / GIB:.2f}" for size in sizes)]
        print(f"| {' | '.join(cells)} |", flush=True)
    return passed


def main() -> int:
    checks = {"results": check_results, "memory": check_memory}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=list(checks))
    parser.add_argument("--hone", default=DEFAULT_HONE)
    parser.add_argument("--jobs", type=int, default=4, help="the small runs that go on at once")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["HONE_DATA_CACHE"] = folder
        passed = [check(Path(folder), args) for name, check in checks.items() if args.only in (None, name)]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
