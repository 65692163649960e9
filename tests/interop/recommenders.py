"""Model-written data with a planted structure, and hone's steps on it done again in PyTorch."""

import itertools
import json
import math
import random
import sys

import torch
from harness import ROOT, saved_tensors

sys.path.append(str(ROOT / "bench"))

from peer_recommenders import Dlrm, NeuMF, sparse_and_dense

NCF = {"model_type": "ncf", "mf_dim": 8, "mlp_layer_sizes": [24, 16, 8]}
DLRM = {"model_type": "dlrm_v2", "embedding_dim": 8, "dcn_num_layers": 2, "dcn_low_rank_dim": 5}
DLRM |= {"dense_arch_layer_sizes": [12, 8], "over_arch_layer_sizes": [16, 8, 1]}
COLUMNS = {"dense_columns": "price,age", "categorical_columns": "shop,colour,tags"}


def write_ratings(file, users, items, each):
    """As u.data. A user takes nine in ten items from one of four groups, within which some are popular."""
    generator = random.Random(0)
    lines = []
    for user in range(users):
        weights = [(27 if item % 4 == user % 4 else 1) / (10 + item) for item in range(items)]
        for item in dict.fromkeys(generator.choices(range(items), weights, k=each)):
            lines.append(f"{user}\t{1000 + item}\t{generator.randint(1, 5)}\t{generator.randrange(10**9)}\n")
    generator.shuffle(lines)
    file.write_text("".join(lines))
    return file


def click_rows(count):
    """The chance of a click depends on the price, and on whether the shop and the colour go together."""
    generator = random.Random(0)
    rows = []
    for _ in range(count):
        shop, colour, price = generator.randrange(12), generator.randrange(4), generator.lognormvariate(2, 1)
        logit = (2 if (shop + colour) % 2 == 0 else -2) - math.log(price) + 2
        rows.append(
            {
                "label": int(generator.random() < 1 / (1 + math.exp(-logit))),
                "price": price,
                "age": generator.choice([None, -3, 0, 20, 70]),
                "shop": shop,
                "colour": ["red", "green", "blue", None][colour],
                "tags": [int(generator.paretovariate(0.6)) for _ in range(generator.randrange(5))],
            }
        )
    return rows


def draw(key, counter):
    """As base/random.h."""
    x = (key + (counter + 1) * 0x9E3779B9) % 2**32
    x = (x ^ x >> 16) * 0x7FEB352D % 2**32
    x = (x ^ x >> 15) * 0x846CA68B % 2**32
    return x ^ x >> 16


class Reference:
    """A result of hone's, in float64."""

    def __init__(self, folder):
        config = json.loads((folder / "config.json").read_text())
        self.ids = json.loads((folder / "ids.json").read_text())
        self.model = (NeuMF if config["model_type"] == "ncf" else Dlrm)(config).double()
        self.model.load_state_dict(saved_tensors(folder))

    def rating_logits(self, pairs):
        users, items = (
            [self.ids[key].index(pair[i]) for pair in pairs] for i, key in enumerate(["users", "items"])
        )
        return self.model(torch.tensor(users), torch.tensor(items))

    def rating_batch(self, file, histories, step, size):
        """The logits and labels of a step in the file's order, with four negatives after each rating."""
        positives = [
            (user, item)
            for user, item, *_ in map(str.split, file.read_text().splitlines())
            if item != histories[user][-1]
        ]
        key = 0
        for counter in [*b"steps", 42, step]:
            key = draw(key, counter)
        first = step % math.ceil(5 * len(positives) / size) * size
        pairs, labels = [], []
        for window in range(first, min(first + size, 5 * len(positives))):
            user, item = positives[window // 5]
            others = [other for other in self.ids["items"] if other not in histories[user][:-1]]
            labels.append(window % 5 == 0)
            pairs.append((user, item if labels[-1] else others[draw(key, window) * len(others) >> 32]))
        return self.rating_logits(pairs), torch.tensor(labels).double()

    def click_batch(self, rows):
        numbers = torch.tensor(
            [[row[it["column"]] or 0 for it in self.ids["dense"]] for row in rows], dtype=torch.float64
        )
        means, deviations = (
            torch.tensor([it[key] for it in self.ids["dense"]]) for key in ("mean", "deviation")
        )
        bags = []
        for column in self.ids["categorical"]:
            places = {value: 1 + i for i, value in enumerate(column["values"])}
            cells = [row[column["column"]] for row in rows]
            lists = [cell or [None] if isinstance(cell, list) else [cell] for cell in cells]
            ids = [places.get("" if value is None else str(value), 0) for values in lists for value in values]
            bags.append((torch.tensor(ids), torch.tensor([0, *itertools.accumulate(map(len, lists[:-1]))])))
        logits = self.model((numbers.sign() * numbers.abs().log1p() - means) / deviations, bags)
        return logits, torch.tensor([row["label"] for row in rows]).double()

    def train(self, batch_of, optim, rate, epsilon, max_norm, steps):
        tables, dense = sparse_and_dense(self.model)
        optimizers = {
            "adamw": lambda: [
                torch.optim.SparseAdam(tables, rate, eps=epsilon),
                torch.optim.Adam(dense, rate, eps=epsilon),
            ],
            "adagrad": lambda: [torch.optim.Adagrad(tables + dense, rate, eps=epsilon)],
            "rowwise_adagrad": lambda: [
                RowwiseAdagrad(tables, rate, epsilon),
                torch.optim.Adagrad(dense, rate, eps=epsilon),
            ],
            "sgd": lambda: [torch.optim.SGD(tables + dense, rate)],
        }[optim]()
        log = []
        for step in range(steps):
            self.model.zero_grad()
            loss = torch.nn.functional.binary_cross_entropy_with_logits(*batch_of(step))
            loss.backward()
            norm = torch.cat([p.grad.to_dense().flatten() for p in tables + dense]).norm().item()
            for p in tables + dense:
                p.grad *= min(1, max_norm / (norm + 1e-6))
            for optimizer in optimizers:
                optimizer.step()
            log.append({"loss": loss.item(), "grad_norm": norm, "learning_rate": rate})
        return log


class RowwiseAdagrad:
    def __init__(self, tables, rate, epsilon):
        self.sums = {table: table.new_zeros(len(table), 1) for table in tables}
        self.rate, self.epsilon = rate, epsilon

    def step(self):
        for table, sums in self.sums.items():
            gradient = table.grad.to_dense()
            sums += gradient.square().mean(1, keepdim=True)
            table.data -= self.rate * gradient / (sums.sqrt() + self.epsilon)
