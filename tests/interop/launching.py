"""Starts hone's ranks in the ways that users do, and compares their results with one process's."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import pytest
from harness import HONE, assert_close, assert_same_steps, saved_tensors

TOLERANCE = 1e-5
CAPTURED = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


def words_of(options):
    return [word for name, value in options.items() for word in (f"--{name}", str(value))]


def free_port():
    """One whose neighbour, which the control channel takes, is free too."""
    while True:
        with socket.socket() as first, socket.socket() as second:
            first.bind(("127.0.0.1", 0))
            try:
                second.bind(("127.0.0.1", first.getsockname()[1] + 1))
            except OSError:
                continue
            return first.getsockname()[1]


def mpirun(count, flavour="openmpi"):
    program = shutil.which(f"mpirun.{flavour}")
    if program is None:
        pytest.skip(f"mpirun.{flavour} is not installed")
    leniency = ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none"] if flavour == "openmpi" else []
    return [program, *leniency, "-n", str(count)]


def torchrun(count):
    place = ["--master-addr", "127.0.0.1", "--master-port", str(free_port())]
    return [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--no-python",
        "--nproc-per-node",
        str(count),
        *place,
    ]


def run(command, status=0, **environment):
    outcome = subprocess.run(command, **CAPTURED, env=os.environ | environment, timeout=300, check=False)
    assert outcome.returncode == status, f"{' '.join(map(str, command))}\n{outcome.stderr}"
    return outcome


@contextmanager
def nodes(commands, address="127.0.0.1"):
    """Starts each command as one node of a run, by the variables of AMD's scripts."""
    shared = {"MASTER_ADDR": address, "MASTER_PORT": str(free_port()), "NNODES": str(len(commands))}
    with ExitStack() as stack:
        processes = []
        for node, command in enumerate(commands):
            environment = os.environ | shared | {"NODE_RANK": str(node)}
            processes.append(stack.enter_context(subprocess.Popen(command, **CAPTURED, env=environment)))
            stack.callback(processes[-1].kill)
        yield processes


def ends_of(processes):
    """The exit status and the standard error of each."""
    texts = [process.communicate(timeout=120)[1] for process in processes]
    return [(process.returncode, text) for process, text in zip(processes, texts, strict=True)]


class Training:
    """Steps of 6 rows out of 7, so that each epoch ends with a step in which most ranks have no row."""

    def __init__(self, model, dataset, folder, **options):
        self.folder = folder
        self.options = {
            **{"model": model, "dataset": dataset, "device": "cpu", "precision": "fp32", "threads": 1},
            **{"max_steps": 6, "learning_rate": 1e-3, "adam_epsilon": 1e-5, "weight_decay": 0.1},
            **{
                "logging_steps": 1,
                "per_device_train_batch_size": 6,
                "max_seq_length": 40,
                "save_dtype": "fp32",
            },
            **options,
        }

    def command(self, name, **options):
        return [HONE, "train", *words_of(self.options | {"output_dir": self.folder / name} | options)]

    def log(self, name):
        return json.loads((self.folder / name / "trainer_state.json").read_text())["log_history"]

    def await_checkpoint(self, name, processes):
        while not any(path.suffix == "" for path in (self.folder / name).glob("checkpoint-*")):
            assert all(process.poll() is None for process in processes), ends_of(processes)
            time.sleep(0.01)

    def assert_same(self, name, other):
        ours, theirs = self.log(name), self.log(other)
        assert_same_steps(*([entry for entry in log if "loss" in entry] for log in (ours, theirs)), TOLERANCE)
        held_out = ([entry.get("eval_loss", 0) for entry in log] for log in (ours, theirs))
        assert_close("held-out loss", *held_out, TOLERANCE)
        assert_close(
            "weights", saved_tensors(self.folder / name), saved_tensors(self.folder / other), TOLERANCE
        )
        assert not list((self.folder / name).rglob("*.partial"))
