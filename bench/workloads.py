"""Runs hone, and reads workloads.json: a workload is a model's shape and some options of `hone bench`."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

FILE = Path(__file__).resolve().with_name("workloads.json")
CATALOGUE = FILE.parents[1] / "src/models/catalogue.json"
DEFAULT_HONE = os.environ.get("HONE", str(FILE.parents[1] / "build/hone"))


@dataclass(frozen=True)
class Workload:
    config: dict[str, Any]  # as in a model's config.json
    options: dict[str, Any]

    @property
    def draws(self) -> bool:
        return "_class_name" in self.config

    @property
    def recommends(self) -> bool:
        return self.config.get("model_type") in ("ncf", "dlrm_v2")


def read_models() -> dict[str, dict[str, Any]]:
    return dict(json.loads(FILE.read_text())["models"])


def read_workloads() -> dict[str, Workload]:
    """A model that the file lacks is the catalogue's."""
    models = {entry["name"]: entry["config"] for entry in json.loads(CATALOGUE.read_text())} | read_models()
    entries = json.loads(FILE.read_text())["workloads"]
    return {name: Workload(models[entry.pop("model")], entry) for name, entry in entries.items()}


def as_arguments(options: dict[str, Any]) -> list[str]:
    return [word for name, value in options.items() for word in (f"--{name}", str(value))]


def run_hone(hone: str, command: str, options: dict[str, Any]) -> dict[str, Any]:
    """Gives a command's JSON, which `plan` prints even for a run that does not fit."""
    child = subprocess.run(
        [hone, command, *as_arguments(options), "--json"], capture_output=True, check=False
    )
    if not child.stdout:
        raise RuntimeError(child.stderr.decode())
    return dict(json.loads(child.stdout))
