#!/usr/bin/env python3
"""Trains NCF or DLRM, and prints its held-out figures beside those of a simple baseline.

`ratings` takes MovieLens's u.data. Each user's latest item is ranked among all that the user has not met, by
NCF and by popularity. `clicks` takes a CSV file with a column `label`, of which every fifth row is held out;
the baseline is logistic regression, with the penalty that does best on those very rows. Further options go to
`hone train`.
"""

import argparse
import csv
import json
import math
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from workloads import DEFAULT_HONE, run_hone

Figures = dict[str, float]
Row = dict[str, str]


def histories(file: Path) -> dict[str, list[str]]:
    """Each user's items, from the earliest to the latest."""
    items = defaultdict(list)
    for user, item, _, _ in sorted(
        map(str.split, file.read_text().splitlines()), key=lambda row: int(row[3])
    ):
        items[user].append(item)
    return items


def ranking_figures(
    users: dict[str, list[str]], scores_of: Callable[[str, list[str]], list[float]]
) -> Figures:
    everything = {item for items in users.values() for item in items}
    places = []
    for user, items in users.items():
        own, *others = scores_of(user, [items[-1], *(everything - set(items))])
        places.append(1 + sum(other >= own for other in others))
    hits = [place for place in places if place <= 10]
    return {
        "hr_at_10": len(hits) / len(places),
        "ndcg_at_10": sum(1 / math.log2(1 + place) for place in hits) / len(places),
    }


def popularity(users: dict[str, list[str]]) -> Figures:
    counts = Counter(item for items in users.values() for item in items[:-1])
    return ranking_figures(users, lambda _, items: [counts[item] for item in items])


def click_figures(logits: torch.Tensor, labels: torch.Tensor) -> Figures:
    negatives = logits[labels == 0]
    wins = sum((((logit - negatives).sign() + 1) / 2).mean().item() for logit in logits[labels == 1])
    loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, labels)
    return {"auc": wins / int(labels.sum()), "loss": loss.item()}


def fitted_logits(
    numbers: torch.Tensor, ids: torch.Tensor, labels: torch.Tensor, penalty: float
) -> torch.Tensor:
    """Of all the rows, after fitting the first, which have the labels."""
    slopes = numbers.new_zeros(numbers.shape[1], requires_grad=True)
    offsets = numbers.new_zeros(int(ids.max()) + 1, requires_grad=True)
    optimizer: Any = torch.optim.LBFGS([slopes, offsets], max_iter=1000, line_search_fn="strong_wolfe")

    def logits() -> torch.Tensor:
        return numbers @ slopes + offsets[ids].sum(1)

    def objective() -> Any:
        optimizer.zero_grad()
        loss: Any = torch.nn.functional.binary_cross_entropy_with_logits(logits()[: len(labels)], labels)
        loss = loss + penalty / 2 / len(labels) * offsets.square().sum()
        loss.backward()
        return loss

    optimizer.step(objective)
    return logits().detach()


def logistic_regression(training: list[Row], held_out: list[Row], dense: list[str]) -> Figures:
    """On each number, its signed logarithm, and an indicator for each value of the other columns."""
    rows, count = training + held_out, len(training)
    numbers = torch.tensor([[float(row[name] or 0) for name in dense] for row in rows], dtype=torch.float64)
    numbers = torch.cat([numbers, numbers.sign() * numbers.abs().log1p()], 1)
    numbers = torch.cat([(numbers - numbers.mean(0)) / numbers.std(0), torch.ones(len(rows), 1)], 1)
    places: dict[tuple[str, str], int] = {}
    cells = ([cell for cell in row.items() if cell[0] not in ("label", *dense)] for row in rows)
    ids = torch.tensor([[places.setdefault(cell, len(places)) for cell in row] for row in cells])
    labels = torch.tensor([float(row["label"]) for row in rows], dtype=torch.float64)
    fits = (fitted_logits(numbers, ids, labels[:count], penalty) for penalty in (0.3, 1, 3, 10))
    return max((click_figures(logits[count:], labels[count:]) for logits in fits), key=lambda it: it["auc"])


def write_table(file: Path, rows: list[Row]) -> Path:
    with file.open("w", newline="") as stream:
        writer = csv.DictWriter(stream, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return file


def compare(
    kind: str, file: Path, dense: list[str], hone: str, options: dict[str, Any]
) -> dict[str, Figures]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if kind == "ratings":
            baseline = popularity(histories(file))
            own: dict[str, Any] = {"model": "ncf", "dataset": file, "num_eval_negatives": 10**9}
        else:
            rows = list(csv.DictReader(file.read_text().splitlines()))
            training, held_out = [row for i, row in enumerate(rows) if i % 5 > 0], rows[::5]
            baseline = logistic_regression(training, held_out, dense)
            own = {"model": "dlrm-v2", "dense_columns": ",".join(dense), "categorical_columns": "*"}
            own["dataset"] = write_table(folder / "training.csv", training)
            own["eval_dataset"] = write_table(folder / "held-out.csv", held_out)
        result = run_hone(
            hone, "train", own | {"output_dir": folder / "run", "save_strategy": "no"} | options
        )
    return {"hone": {key: result[f"eval_{key}"] for key in baseline}, "baseline": baseline}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["ratings", "clicks"])
    parser.add_argument("file", type=Path)
    parser.add_argument("--dense_columns", nargs="+", default=[])
    parser.add_argument("--hone", default=DEFAULT_HONE)
    args, words = parser.parse_known_args()
    options = {name.removeprefix("--"): value for name, value in zip(words[::2], words[1::2], strict=True)}
    print(json.dumps(compare(args.kind, args.file, args.dense_columns, args.hone, options), indent=2))


if __name__ == "__main__":
    main()
