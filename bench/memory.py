#!/usr/bin/env python3
"""Runs large models under small `--memory` limits on an NVIDIA card, and prints a Markdown table.

Each run is `hone bench` on random weights. Beside it stand the bytes that `hone plan` foretold, and the most
that the card held meanwhile according to nvidia-smi, so nothing else should be using it. The exit status is 1
if a run failed, differed from its plan or passed its limit.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from compare import Result, measure, speed
from workloads import DEFAULT_HONE, as_arguments, read_models, run_hone

GIB = 2**30


@dataclass(frozen=True)
class Run:
    model: str  # of workloads.json, or of the catalogue
    mode: str
    rows: int
    length: int | None  # none for a diffusion model, whose pictures are 1,024 by 1,024
    cap: int | None = None  # GiB
    beside: str | None = None  # the run that its speed is compared with
    more: dict[str, Any] = field(default_factory=dict)


STEPS = {"max_steps": 3}
ACCUMULATED = {"gradient_accumulation_steps": 16, "max_steps": 2}
RUNS = {
    "8b-small": Run("llama-3.1-8b", "qlora", 1, 2048, 6, more={"max_steps": 8}),
    "8b-lora": Run("llama-3.1-8b", "lora", 2, 2048, more={"max_steps": 10}),
    "8b-qlora": Run("llama-3.1-8b", "qlora", 2, 2048, beside="8b-lora", more={"max_steps": 10}),
    "8b-long": Run("llama-3.1-8b", "qlora", 1, 32768, 11, more={"max_steps": 2}),
    "70b-resident": Run("llama-3.1-70b", "qlora", 1, 4096, more=STEPS | {"recompute": "full"}),
    "70b": Run("llama-3.1-70b", "qlora", 1, 4096, 11, "70b-resident", STEPS),
    "70b-disk": Run("llama-3.1-70b", "qlora", 1, 4096, 11, "70b-resident", STEPS | {"host_memory": "28GiB"}),
    "8b-full-resident": Run("llama-3.1-8b", "full", 1, 4096, more=ACCUMULATED),
    "8b-full": Run("llama-3.1-8b", "full", 1, 4096, 24, "8b-full-resident", ACCUMULATED),
    "mixtral": Run("Mixtral-8x7B", "qlora", 2, 2048, more=STEPS),
    "gpt-oss-120b": Run("GPT-OSS-120B", "lora", 2, 2048, 78, more=STEPS),
    "vision": Run("Llama-3.2-Vision-11B", "qlora", 1, 2048, 11, more=STEPS),
    "sdxl": Run("SDXL", "lora", 1, None, 10, more=STEPS),
    "flux": Run("FLUX.1-dev", "qlora", 1, None, 11, more=STEPS),
}


def watched(command: list[str], card: str, limit: float) -> Result:
    """Adds `card_bytes` to the command's result."""
    query = [
        "nvidia-smi",
        "-i",
        card,
        "--query-gpu=memory.used",
        "--format=csv,noheader,nounits",
        "-lms",
        "200",
    ]
    with subprocess.Popen(query, stdout=subprocess.PIPE, text=True) as watcher:
        try:
            result = measure(command, dict(os.environ), limit)
        finally:
            watcher.terminate()
        return result | {"card_bytes": max(map(int, watcher.communicate()[0].split())) * 2**20}


def carry_out(run: Run, args: argparse.Namespace) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        config, models = Path(folder) / "config.json", read_models()
        config.write_text(json.dumps(models.get(run.model)))
        options = run.more | {"model": config if run.model in models else run.model, "mode": run.mode}
        options |= {"device": f"cuda:{args.card}", "per_device_train_batch_size": run.rows}
        options |= {"max_seq_length": run.length} if run.length else {}
        options |= {"memory": f"{run.cap}GiB"} if run.cap else {}
        plan = run_hone(args.hone, "plan", options)
        command = [args.hone, "bench", *as_arguments(options), "--json"]
        result = watched(command, args.card, args.timeout) | {"plan": plan}
    if "error" in result:
        return result
    if result["device_bytes"] != plan["device_bytes"]:
        return result | {"error": f"took {result['device_bytes']} bytes, and planned {plan['device_bytes']}"}
    if result["card_bytes"] > plan["device_bytes"] + plan["margin_bytes"]:
        return result | {"error": f"the card held {result['card_bytes']} bytes, which is past the margin"}
    return result


def row(name: str, results: dict[str, Result]) -> str:
    run, result = RUNS[name], results[name]
    if "error" in result:
        return f"| {name} | failed: {result['error']} |"
    other = results.get(run.beside or "", {}).get("tokens_per_s")
    sizes = [result["device_bytes"], result["card_bytes"], result["host_bytes"], result["plan"]["disk_bytes"]]
    cells = [
        name,
        str(run.cap or ""),
        *(f"{size / GIB:.2f}" for size in sizes),
        speed(result),
        f"{result['tokens_per_s'] / other:.2f} of {run.beside}" if other else "",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", default=list(RUNS), help=f"of {', '.join(RUNS)}; by default all")
    parser.add_argument("--hone", default=DEFAULT_HONE)
    parser.add_argument("--card", default="0", help="its index, for both hone and nvidia-smi")
    parser.add_argument("--timeout", type=float, default=300, help="seconds allowed for each run")
    args = parser.parse_args()
    if unknown := set(args.runs) - set(RUNS):
        parser.error(f"unknown run {min(unknown)}")

    results: dict[str, Result] = {}
    for name in args.runs:
        results[name] = carry_out(RUNS[name], args)
        first_step = results[name].get("first_step_s", 0)
        print(
            f"{row(name, results)} first step {first_step:.0f} s; {results[name]['plan']['plan']}",
            file=sys.stderr,
        )
    print("| Run | Cap | Planned, GiB | On the card | Host | Disk | Tokens/s | Speed |")
    print("|---|---:|---:|---:|---:|---:|---:|---|")
    print("\n".join(row(name, results) for name in results))
    return int(any("error" in result for result in results.values()))


if __name__ == "__main__":
    sys.exit(main())
