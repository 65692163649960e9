#!/usr/bin/env python3
"""Times smol-cpu in hone and in eager PyTorch on more and more cores, and prints a Markdown table."""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

from compare import HERE, environment_for, measure, processor_name, ratio, speed
from workloads import DEFAULT_HONE, as_arguments, read_workloads

WORKLOAD = "smol-cpu"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hone", default=DEFAULT_HONE)
    parser.add_argument("--precision", choices=["bf16", "fp32"], default="bf16")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2, 4, 8, 16])
    args = parser.parse_args()
    cores = sorted(os.sched_getaffinity(0))
    if max(args.threads) > len(cores):
        parser.error(f"there are only {len(cores)} cores")

    print(f"On {processor_name()}, in {args.precision}:\n")
    print(
        "| Threads | hone, tokens/s | PyTorch, tokens/s | hone over PyTorch |\n| ---: | ---: | ---: | ---: |"
    )
    workload = read_workloads()[WORKLOAD]
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder) / "config.json"
        config.write_text(json.dumps(workload.config))
        options = workload.options | {
            "model": config,
            "device": "cpu",
            "precision": args.precision,
            "max_steps": 8,
        }
        hone = [args.hone, "bench", *as_arguments(options), "--json"]
        peer = [sys.executable, str(HERE / "peer.py"), WORKLOAD, "--seconds", "0"]
        peer += ["--bf16"] if args.precision == "bf16" else []
        for threads in args.threads:
            os.sched_setaffinity(0, cores[:threads])  # children inherit it
            environment = environment_for("cpu") | {"OMP_NUM_THREADS": str(threads)}
            ours, theirs = (measure(command, environment, 300) for command in (hone, peer))
            print(f"| {threads} | {speed(ours)} | {speed(theirs)} | {ratio(ours, theirs)} |", flush=True)


if __name__ == "__main__":
    main()
