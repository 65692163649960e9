"""Ranks that die, freeze, disagree or are signalled, on one host and on two."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness import ROOT, write_rows
from launching import Training, ends_of, nodes, run

STEPS = 300
FAULTS = "tests/interop/libdisk_faults.so"


@pytest.fixture
def training(tiny_model, dataset, tmp_path):
    """Slow to learn, so that rounding does not grow over its many steps."""
    options = {"mode": "full", "shard": "full", "optim": "adamw", "learning_rate": 1e-5, "adam_epsilon": 1e-3}
    options |= {"max_steps": STEPS, "save_steps": 10, "save_total_limit": 2, "resume_from_checkpoint": True}
    return Training(tiny_model("llama2"), dataset, tmp_path, per_device_train_batch_size=2, **options)


def assert_resumes_alone(training, ranks):
    assert "going on from" in run(training.command("many")).stderr
    run(training.command("one", per_device_train_batch_size=2 * ranks, save_strategy="no"))
    training.assert_same("many", "one")


@pytest.mark.parametrize(("victim", "stop"), [(0, signal.SIGKILL), (2, signal.SIGKILL), (1, signal.SIGSTOP)])
def test_the_others_name_a_rank_that_is_lost_and_the_checkpoint_resumes(training, victim, stop):
    with nodes([training.command("many", ddp_timeout=8)] * 3) as ranks:
        training.await_checkpoint("many", ranks)
        ranks[victim].send_signal(stop)
        ends = ends_of(ranks[:victim] + ranks[victim + 1 :])
    assert [status for status, _ in ends] == [1, 1], ends
    assert f"error: rank {victim} " in "".join(text for _, text in ends), ends
    assert_resumes_alone(training, 3)


def test_a_signal_to_one_rank_saves_on_all(training):
    with nodes([training.command("many", save_steps=7)] * 3) as ranks:
        training.await_checkpoint("many", ranks)
        ranks[2].send_signal(signal.SIGUSR1)
        assert [status for status, _ in ends_of(ranks)] == [128 + signal.SIGUSR1] * 3
    assert_resumes_alone(training, 3)


def test_a_full_disk_on_one_rank_stops_all_and_leaves_the_last_checkpoint(training):
    command = training.command("many")
    fault = {"LD_PRELOAD": Path(command[0]).parent / FAULTS, "FAULT_CALL": "fsync", "FAULT_NUMBER": 1}
    fault["FAULT_PATH"] = "checkpoint-20"
    with nodes([command, ["env", *(f"{name}={value}" for name, value in fault.items()), *command]]) as ranks:
        ends = ends_of(ranks)
    assert [status for status, _ in ends] == [1, 1]
    assert all(words in ends[0][1] for words in ("rank 1", "No space left", "checkpoint-10 is as it was"))
    assert_resumes_alone(training, 2)


def test_ranks_that_were_given_different_runs_stop_at_the_start(training, tiny_model, tmp_path):
    other_rows = write_rows(tmp_path / "other.jsonl", [{"text": "abc"}] * 7)
    changes = {
        "--learning_rate is": {"learning_rate": 0.5},
        "--save_steps is": {"save_steps": 3},
        "the data is": {"dataset": other_rows},
        "model's config": {"model": tiny_model("llama2", rms_norm_eps=0.5)},
        "not the same folder": {"output_dir": tmp_path / "elsewhere"},
    }
    for words, change in changes.items():
        with nodes([training.command("many"), training.command("many", **change)]) as ranks:
            ends = ends_of(ranks)
        assert [status for status, _ in ends] == [2, 2], ends
        assert "rank 1" in ends[0][1] and words in ends[0][1] and "step 1 " not in ends[0][1], ends


def test_unsharded_ranks_need_no_folder_in_common(training, tmp_path):
    training.options |= {"shard": "none", "max_steps": 4}
    with nodes([training.command("many"), training.command("unused")]) as ranks:
        ends = ends_of(ranks)
    assert [status for status, _ in ends] == [0, 0] and "will save alone" in ends[0][1], ends
    assert not (tmp_path / "unused").exists()
    assert_resumes_alone(training, 2)


def test_each_nodes_copy_of_a_checkpoint_must_be_sound_and_the_same(training, tmp_path):
    training.options |= {"shard": "none", "max_steps": 4, "save_steps": 2}
    run(training.command("first", gpus=2))
    first = tmp_path / "first/checkpoint-2"
    others = {tmp_path / "first/checkpoint-4": "the checksum of the checkpoint is"}
    for name in (
        "model.safetensors",
        "optimizer-00001-of-00002.safetensors",
        "tokenizer.json",
        "config.json",
    ):
        copy = shutil.copytree(first, tmp_path / f"copy of {name}")
        (copy / name).write_bytes((first / name).read_bytes()[:-1] + b"\1")
        others[copy] = f"{name} does not match its checksum for rank 1"
    for other, words in others.items():
        with nodes([training.command("many", resume_from_checkpoint=own) for own in (first, other)]) as ranks:
            ends = ends_of(ranks)
        assert [status for status, _ in ends] == [2, 2] and words in ends[0][1], ends


@pytest.fixture
def hosts():
    """Two network namespaces with a cable between them and a host name each: the words that enter them."""
    names = [f"hone-{os.getpid()}-{i}" for i in (0, 1)]
    try:
        run(["ip", "netns", "add", names[0]])
    except (AssertionError, FileNotFoundError):
        pytest.skip("network namespaces need root and iproute2")
    try:
        run(["ip", "netns", "add", names[1]])
        run(f"ip -n {names[0]} link add eth0 type veth peer eth0 netns {names[1]}".split())
        for i, name in enumerate(names):
            for words in (f"address add 192.0.2.{i + 1}/24 dev eth0", "link set eth0 up", "link set lo up"):
                run(["ip", "-n", name, *words.split()])
        # The kernel may take a second to say that a link is up, and UCX passes over one that is not.
        while any("state UP" not in run(["ip", "-n", name, "link", "show", "eth0"]).stdout for name in names):
            time.sleep(0.05)
        # UCX would see that they are one machine, and share memory.
        rename = 'echo "$0" >/proc/sys/kernel/hostname && UCX_TLS=self,tcp exec "$@"'
        yield [["ip", "netns", "exec", name, "unshare", "--uts", "sh", "-c", rename, name] for name in names]
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name], check=False)


@pytest.mark.parametrize("victim", [0, 1])
def test_a_run_on_two_hosts_goes_on_alone_when_one_is_killed(training, hosts, victim):
    command = training.command("many", gpus=2, per_device_train_batch_size=1)
    with nodes([[*host, *command] for host in hosts], address="192.0.2.1") as processes:
        training.await_checkpoint("many", processes)
        processes[victim].kill()
        [(status, text)] = ends_of([processes[1 - victim]])
    assert status == 1 and f"(on {hosts[victim][-1]})" in text, text
    sent = int(run([*hosts[victim], "cat", "/sys/class/net/eth0/statistics/tx_bytes"]).stdout)
    assert sent > 10 * (training.options["model"] / "model.safetensors").stat().st_size
    assert "keeps its batch of 4" in run([*hosts[1 - victim], *command]).stderr
    run(training.command("one", per_device_train_batch_size=4, save_strategy="no"))
    training.assert_same("many", "one")


def test_the_slurm_example_asks_to_be_requeued_and_then_goes_on(training, tmp_path):
    """With stand-ins for srun, which starts two ranks, and for scontrol."""
    for name, text in {"srun": 'shift; exec "$@" --gpus 2', "scontrol": 'echo "asked to $*"'}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)
    hone, _, *options = training.command("many", max_steps=40)
    job = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "HONE": hone, "SLURM_JOB_ID": "17"}
    warning = {"LD_PRELOAD": str(Path(hone).parent / FAULTS), "FAULT_CALL": "fsync", "FAULT_NUMBER": "1"}
    warning |= {"FAULT_PATH": "checkpoint-10", "FAULT_SIGNAL": str(int(signal.SIGUSR1))}
    script = [ROOT / "examples/slurm.sbatch", *options]
    outcome = run(script, **job, **warning)
    assert "asked to requeue 17" in outcome.stdout and "warning" not in outcome.stderr
    outcome = run(script, **job)
    assert "going on from" in outcome.stderr and "requeue" not in outcome.stdout
    assert len(training.log("many")) == 40
