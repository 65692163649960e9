#!/usr/bin/env python3
"""Times `hone bench` and a PyTorch peer on one device, one after the other, and prints a Markdown table.

Both work in bf16 on a GPU and in fp32 on a CPU; --fp8 times hone in FP8 too. hone's memory is its planned
arena, and the peer's is the peak of its tensors. The exit status is 1 if any measurement failed; the others
are still reported.
"""

import argparse
import json
import os
import platform
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from workloads import DEFAULT_HONE, Workload, as_arguments, read_workloads

Result = dict[str, Any]  # a child's JSON, or {"error": why there is none}
Results = dict[str, dict[str, Result]]  # by workload, then by "hone", "fp8", "plain" or "compiled"

HERE = Path(__file__).resolve().parent
GPU_WORKLOADS = ["neo-demo", "llama1b-lora", "gpt2-pretrain", "llama1b-full", "llama8b-lora", "llama8b-full"]
# The others are bound by launches or the head.
FP8_WORKLOADS = ["llama1b-full", "llama8b-lora", "llama8b-full"]
CPU_WORKLOADS = ["smol-cpu"]
DRIVER_NODES = {"cuda": Path("/dev/nvidiactl"), "hip": Path("/dev/kfd")}
VISIBLE_DEVICES = {"cuda": "CUDA_VISIBLE_DEVICES", "hip": "HIP_VISIBLE_DEVICES"}


def environment_for(device: str) -> dict[str, str]:
    """A peer takes the first GPU that it sees, so it is shown that device alone."""
    kind, _, index = device.partition(":")
    if kind == "cpu":
        return os.environ | dict.fromkeys(VISIBLE_DEVICES.values(), "")
    if not index:
        return dict(os.environ)
    variable = VISIBLE_DEVICES[kind]
    visible = dict(enumerate(os.environ[variable].split(","))) if variable in os.environ else None
    return os.environ | {variable: index if visible is None else visible.get(int(index), "")}


def rate(result: Result) -> float:
    """Tokens a second, or else images or samples."""
    return float(result["samples_per_s" if "samples_per_s" in result else "tokens_per_s"])


def measure(command: list[str], environment: dict[str, str], limit: float) -> Result:
    try:
        child = subprocess.Popen(
            command,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            start_new_session=True,
        )
    except OSError as error:
        return {"error": str(error)}
    with child:
        try:
            output, errors = child.communicate(timeout=limit)
        except subprocess.TimeoutExpired:
            return {"error": f"stopped after {limit:g} s"}
        finally:
            if child.returncode is None:
                os.killpg(child.pid, signal.SIGKILL)  # with it go its compilers
    if child.returncode != 0:
        return {"error": f"exit status {child.returncode}: {errors.strip()[-1000:]}"}
    try:
        result: Result = json.loads(output[output.rfind("\n{") + 1 :])  # libraries may print before it
        if rate(result) > 0:
            return result
    except (ValueError, KeyError, TypeError):
        pass
    return {"error": f"no speed in the output: {output.strip()[-1000:]}"}


def measure_hone(workload: Workload, in_fp8: bool, args: argparse.Namespace) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder) / "config.json"
        config.write_text(json.dumps(workload.config))
        precision = "fp8" if in_fp8 else "fp32" if args.device == "cpu" else "bf16"
        options = {"precision": precision} | workload.options | {"model": config, "device": args.device}
        return measure([args.hone, "bench", *as_arguments(options), "--json"], dict(os.environ), args.timeout)


def measure_peer(name: str, compiled: bool, args: argparse.Namespace) -> Result:
    command = [sys.executable, args.peer, name, *(["--compile"] if compiled else [])]
    result = measure(command, environment_for(args.device), args.timeout)
    if "error" not in result and (result["device"] == "cpu") != (args.device == "cpu"):
        return {"error": f"the peer ran on {result['device']}, and hone on {args.device}"}
    return result


def median_of(rounds: list[Result]) -> Result:
    """Or the first failure."""
    failed = [result for result in rounds if "error" in result]
    return failed[0] if failed else sorted(rounds, key=rate)[len(rounds) // 2]


def processor_name() -> str:
    info = Path("/proc/cpuinfo")
    match = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"{match[1] if match else platform.machine()}, {len(os.sched_getaffinity(0))} threads"


def device_name(device: str, results: Results) -> str:
    if device == "cpu":
        return processor_name()
    names = [result["device"] for row in results.values() for result in row.values() if "device" in result]
    return str(names[-1]) if names else device


def speed(result: Result) -> str:
    if not result:
        return "-"
    if "error" in result:
        return "failed"
    return f"{rate(result):,.2f} samples" if "samples_per_s" in result else f"{rate(result):,.0f}"


def ratio(ours: Result, theirs: Result) -> str:
    if not ours or "error" in ours or "error" in theirs:
        return "-"
    return f"{rate(ours) / rate(theirs):.2f}"


def memory(result: Result) -> str:
    gib = result["device_bytes"] / 2**30 if "device_bytes" in result else result.get("peak_gib")
    return "-" if gib is None else f"{gib:.2f}"


def table(results: Results, ours: list[str], peers: list[str]) -> str:
    sides = [*ours, *peers]
    titles = [
        *(f"{side}, tokens/s" for side in sides),
        *(f"{side} over {peer}" for side in ours for peer in peers),
        *(f"{side}, GiB" for side in sides),
    ]
    lines = [["Workload", *titles], ["---", *["---:"] * len(titles)]]
    for name, measured in results.items():
        row = {side: measured.get(side, {}) for side in sides}
        ratios = [ratio(row[side], row[peer]) for side in ours for peer in peers]
        lines.append(
            [name, *(speed(row[side]) for side in sides), *ratios, *(memory(row[side]) for side in sides)]
        )
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def parse_arguments(names: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "workloads", nargs="*", help=f"of {', '.join(names)}; by default, the dense ones for the device"
    )
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda[:N] or hip[:N]")
    parser.add_argument("--hone", default=DEFAULT_HONE)
    parser.add_argument("--peer", default=str(HERE / "peer.py"), help="a script with peer.py's command line")
    peers = parser.add_mutually_exclusive_group()
    peers.add_argument("--compiled", action="store_true", help="also time the peer under torch.compile")
    peers.add_argument("--only-compiled", action="store_true", help="time that peer alone")
    peers.add_argument("--no-peer", action="store_true", help="time hone alone")
    parser.add_argument("--fp8", action="store_true", help=f"of {', '.join(FP8_WORKLOADS)}")
    parser.add_argument("--rounds", type=int, default=1, help="take turns this often, and keep the medians")
    parser.add_argument("--timeout", type=float, default=180, help="seconds allowed for each measurement")
    parser.add_argument("--json", type=Path, metavar="FILE", help="kept up to date after each measurement")
    args = parser.parse_args()

    if args.device == "auto":
        args.device = next((kind for kind, node in DRIVER_NODES.items() if node.exists()), "cpu")
    if not re.fullmatch(r"cpu|(cuda|hip)(:\d+)?", args.device):
        parser.error(f"unknown device {args.device}")
    args.workloads = args.workloads or (CPU_WORKLOADS if args.device == "cpu" else GPU_WORKLOADS)
    if unknown := [name for name in args.workloads if name not in names]:
        parser.error(f"unknown workload {unknown[0]}; there are {', '.join(names)}")
    return args


def main() -> int:
    workloads = read_workloads()
    args = parse_arguments(list(workloads))
    peers = [] if args.no_peer or args.only_compiled else ["plain"]
    peers += ["compiled"] if args.compiled or args.only_compiled else []
    ours = ["hone", "fp8"] if args.fp8 else ["hone"]

    results: Results = {}
    for name in args.workloads:
        rounds: dict[str, list[Result]] = {}
        for side in [*ours, *peers] * args.rounds:
            if side == "fp8" and name not in FP8_WORKLOADS:
                continue
            if side in ours:
                result = measure_hone(workloads[name], side == "fp8", args)
            else:
                result = measure_peer(name, side == "compiled", args)
            rounds.setdefault(side, []).append(result)
            results.setdefault(name, {})[side] = median_of(rounds[side])
            print(f"{name}, {side}: {result.get('error') or speed(result) + ' a second'}", file=sys.stderr)
            if args.json:
                report = {"device": device_name(args.device, results), "workloads": results}
                args.json.write_text(json.dumps(report, indent=2) + "\n")

    print(f"On {device_name(args.device, results)}:\n\n{table(results, ours, peers)}")
    return int(any("error" in result for row in results.values() for result in row.values()))


if __name__ == "__main__":
    sys.exit(main())
