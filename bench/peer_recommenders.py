"""NeuMF and DLRM v2 in plain PyTorch with sparse gradients, from their papers, under hone's names.

peer.py times them, and the tests hold hone's arithmetic to them.
"""

import itertools
import time
from typing import Any

import torch
from torch import nn
from workloads import Workload


def layers(widths: list[int]) -> nn.ModuleList:
    return nn.ModuleList(nn.Linear(a, b) for a, b in itertools.pairwise(widths))


def with_relu(stack: Any, x: torch.Tensor) -> torch.Tensor:
    for layer in stack:
        x = layer(x).relu()
    return x


class NeuMF(nn.Module):
    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        users, items, widths = config["num_users"], config["num_items"], config["mlp_layer_sizes"]
        self.mf_user_embed = nn.Embedding(users, config["mf_dim"], sparse=True)
        self.mf_item_embed = nn.Embedding(items, config["mf_dim"], sparse=True)
        self.mlp_user_embed = nn.Embedding(users, widths[0] // 2, sparse=True)
        self.mlp_item_embed = nn.Embedding(items, widths[0] // 2, sparse=True)
        self.mlp = layers(widths)
        self.final = nn.Linear(config["mf_dim"] + widths[-1], 1)

    def forward(self, users: torch.Tensor, items: torch.Tensor) -> Any:
        factors = self.mf_user_embed(users) * self.mf_item_embed(items)
        deep = with_relu(self.mlp, torch.cat([self.mlp_user_embed(users), self.mlp_item_embed(items)], 1))
        return self.final(torch.cat([factors, deep], 1))[:, 0]


class Cross(nn.Module):
    def __init__(self, width: int, rank: int) -> None:
        super().__init__()
        self.v, self.w = nn.Linear(width, rank, bias=False), nn.Linear(rank, width)

    def forward(self, x0: torch.Tensor, x: torch.Tensor) -> Any:
        return x0 * self.w(self.v(x)) + x


class Dlrm(nn.Module):
    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        rows, bottom = config["num_embeddings_per_feature"], config["dense_arch_layer_sizes"]
        self.tables = nn.ModuleList(
            nn.EmbeddingBag(count, config["embedding_dim"], mode="sum", sparse=True) for count in rows
        )
        self.bottom_mlp = layers([config["num_dense_features"], *bottom])
        width = bottom[-1] + len(rows) * config["embedding_dim"]
        self.cross = nn.ModuleList(
            Cross(width, config["dcn_low_rank_dim"]) for _ in range(config["dcn_num_layers"])
        )
        self.top_mlp = layers([width, *config["over_arch_layer_sizes"]])

    def forward(self, dense: torch.Tensor, bags: list[tuple[torch.Tensor, ...]]) -> Any:
        """Each of `bags` is the arguments of its table."""
        first = with_relu(self.bottom_mlp, dense)
        sums = [table(*bag).to(first.dtype) for table, bag in zip(self.tables, bags, strict=True)]
        x = x0 = torch.cat([first, *sums], 1)
        for layer in self.cross:
            x = layer(x0, x)
        return self.top_mlp[-1](with_relu(self.top_mlp[:-1], x))[:, 0]


def sparse_and_dense(model: nn.Module) -> tuple[list[Any], list[Any]]:
    tables = [module.weight for module in model.modules() if getattr(module, "sparse", False)]
    return tables, [p for p in model.parameters() if all(p is not table for table in tables)]


class RecommenderTraining:
    """Unlike hone, it takes no gradient norm, and its batch is on the device before a step is timed."""

    def __init__(self, workload: Workload, device: torch.device, dtype: torch.dtype) -> None:
        self.config, self.device = dict(workload.config), device
        self.shape = (workload.options["per_device_train_batch_size"],)
        self.is_ncf = self.config["model_type"] == "ncf"
        self.autocasts = not self.is_ncf and dtype == torch.bfloat16
        if not self.is_ncf:
            rows, most = self.config["num_embeddings_per_feature"], workload.options["max_table_rows"]
            self.config["num_embeddings_per_feature"] = [min(count, most) for count in rows]
        with device:
            self.model = (NeuMF if self.is_ncf else Dlrm)(self.config)
        tables, dense = sparse_and_dense(self.model)
        for table in tables:
            nn.init.normal_(table, std=0.01)
        self.optimizers = (
            [torch.optim.SparseAdam(tables), torch.optim.Adam(dense, fused=True)]
            if self.is_ncf
            else [torch.optim.Adagrad(group, lr=1e-3, eps=1e-8) for group in (tables, dense)]
        )

    def inputs(self) -> list[Any]:
        config, (count,) = self.config, self.shape
        if self.is_ncf:
            return [torch.randint(config[key], (count,)) for key in ("num_users", "num_items")]
        sizes = zip(config["num_embeddings_per_feature"], config["multi_hot_sizes"], strict=True)
        return [
            torch.rand(count, config["num_dense_features"]),
            [(torch.randint(rows, (count, size)),) for rows, size in sizes],
        ]

    def timed_step(self) -> float:
        with self.device:
            inputs, labels = self.inputs(), torch.randint(2, self.shape).float()
        labels.sum().item()  # the batch is ready
        began = time.perf_counter()
        with torch.autocast(self.device.type, torch.bfloat16, self.autocasts):
            loss: Any = nn.functional.binary_cross_entropy_with_logits(self.model(*inputs), labels)
        loss.backward()
        for optimizer in self.optimizers:
            optimizer.step()
            optimizer.zero_grad()
        loss.item()
        return time.perf_counter() - began
