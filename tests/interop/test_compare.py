"""bench/compare.py, with small scripts in place of the two programs that it times."""

import json
import subprocess
import sys

import pytest
from harness import ROOT

OUR_ANSWER = 'print(json.dumps({"tokens_per_s": 3000.0, "device_bytes": 3 * 2**29}))'
PEERS_ANSWER = """
print("a library's remark")
speed = 2000 if "--compile" in sys.argv else 1000
card = "Card " + os.environ["CUDA_VISIBLE_DEVICES"]
print(json.dumps({"tokens_per_s": speed, "peak_gib": 4, "device": card}))
"""


@pytest.fixture
def compare(tmp_path):
    def run(ours, theirs, *words):
        for name, body in {"hone": ours, "peer": theirs}.items():
            (tmp_path / name).write_text(f"#!{sys.executable}\nimport json, os, sys, time\n{body}\n")
            (tmp_path / name).chmod(0o755)
        options = ["--hone", "./hone", "--peer", "peer", "--device", "cuda:1", "--json", "results.json"]
        command = [sys.executable, ROOT / "bench/compare.py", *options, *words]
        environment = {"CUDA_VISIBLE_DEVICES": "4,6"}
        result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        return result, json.loads((tmp_path / "results.json").read_text())["workloads"]

    return run


def test_the_table_has_the_card_speeds_ratios_and_memory(compare):
    result, _ = compare(OUR_ANSWER, PEERS_ANSWER, "neo-demo", "--compiled")
    assert result.returncode == 0
    assert "On Card 6:" in result.stdout
    assert "| neo-demo | 3,000 | 1,000 | 2,000 | 3.00 | 1.50 | 1.50 | 4.00 | 4.00 |" in result.stdout


def test_fp8_is_timed_for_the_workloads_that_it_suits(compare):
    ours = 'print(json.dumps({"tokens_per_s": 5000 if "fp8" in sys.argv else 3000, "device_bytes": 2**30}))'
    result, _ = compare(ours, PEERS_ANSWER, "neo-demo", "llama8b-full", "--only-compiled", "--fp8")
    assert "| neo-demo | 3,000 | - | 2,000 | 1.50 | - | 1.00 | - | 4.00 |" in result.stdout
    assert "| llama8b-full | 3,000 | 5,000 | 2,000 | 1.50 | 2.50 | 1.00 | 1.00 | 4.00 |" in result.stdout


@pytest.mark.parametrize(
    ("failure", "error"),
    [("sys.exit('no room')", "no room"), ("time.sleep(600)", "stopped after"), ("sys.exit(0)", "no speed")],
)
def test_a_failed_measurement_does_not_lose_the_others(failure, error, compare):
    ours = f"if 'full' in sys.argv: {failure}\n{OUR_ANSWER}"
    result, rows = compare(ours, PEERS_ANSWER, "gpt2-pretrain", "neo-demo", "--timeout", "3")
    assert result.returncode == 1
    assert error in rows["gpt2-pretrain"]["hone"]["error"]
    assert "| gpt2-pretrain | failed | 1,000 | - |" in result.stdout
    assert "| neo-demo | 3,000 | 1,000 | 3.00 |" in result.stdout


def test_a_peer_that_fell_back_to_the_cpu_is_not_compared(compare):
    result, rows = compare(OUR_ANSWER, 'print(json.dumps({"tokens_per_s": 1, "device": "cpu"}))', "neo-demo")
    assert result.returncode == 1
    assert "the peer ran on cpu" in rows["neo-demo"]["plain"]["error"]
