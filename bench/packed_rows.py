#!/usr/bin/env python3
"""Times `hone train` on packed rows of real text beside `hone bench`, and prints a Markdown table.

A row is a few paragraphs, so the lengths are mixed. `train` counts only real tokens, over all steps but
the first.
"""

import argparse
import json
import random
import tempfile
from pathlib import Path
from typing import Any

from workloads import DEFAULT_HONE, read_workloads, run_hone

# The first pretrains the weights that the second adapts.
STEPS = {"llama1b-full": 64, "llama1b-lora": 1000}


def write_rows(text: Path, rows: Path) -> None:
    paragraphs = text.read_text(errors="replace").split("\n\n")
    lengths = random.Random(0)
    with rows.open("w") as file:
        while paragraphs:
            count = 1 + int(lengths.expovariate(1 / 12))
            file.write(json.dumps({"text": "\n\n".join(paragraphs[-count:]) + "\n"}) + "\n")
            del paragraphs[-count:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="plain, of 5 MB or more")
    parser.add_argument("tokenizer", help="of at most 128,256 tokens, as --tokenizer takes it")
    parser.add_argument("--hone", default=DEFAULT_HONE)
    args = parser.parse_args()

    print("| Workload | bench, tokens/s | train, tokens/s | train over bench |\n| --- | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as folder:
        rows, model = Path(folder) / "rows.jsonl", Path(folder) / "config.json"
        write_rows(args.text, rows)
        for name, steps in STEPS.items():
            workload = read_workloads()[name]
            options: dict[str, Any] = workload.options | {"model": model}
            if model.suffix == ".json":
                model.write_text(json.dumps(workload.config))
                options["mode"] = "pretrain"
            bench = run_hone(args.hone, "bench", options)["tokens_per_s"]
            model = Path(folder) / name
            options |= {"dataset": rows, "tokenizer": args.tokenizer, "packing": True, "train_on": "all"}
            train = run_hone(args.hone, "train", options | {"max_steps": steps, "output_dir": model})[
                "tokens_per_s"
            ]
            print(f"| {name} | {bench:,.0f} | {train:,.0f} | {train / bench:.2f} |", flush=True)


if __name__ == "__main__":
    main()
