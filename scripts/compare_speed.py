#!/usr/bin/env python3
"""Time a step of memgrid and of the PyTorch reference in turn, and print their ratios.

The data folder needs train.bin and val.bin, with a vocabulary of 8,192. Nothing else should be running.
On a CPU in bf16, the reference runs in both precisions, and the faster counts.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
AVX2_ONLY = {
    "MEMGRID_CPU_VECTORS": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
}


def measure(command: list[str], environment: dict[str, str]) -> dict[str, Any]:
    """The command's JSON output, with the peak resident memory of its largest process."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | environment) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"failed: {' '.join(command)}")
    result: dict[str, Any] = json.loads(output)
    return result | {"peak_bytes": usage.ru_maxrss * 1024}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--device", default="auto", choices=["auto", "cpu", "cuda"])
    parser.add_argument("--width", type=int, default=256)
    parser.add_argument("--context", type=int, default=512)
    parser.add_argument("--rows", type=int, default=2**18)
    parser.add_argument("--precision", default="auto", choices=["auto", "f32", "bf16"], help="memgrid's")
    parser.add_argument("--avx2", action="store_true", help="hold both sides to AVX2")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--memgrid", default=str(ROOT / "build/bin/memgrid"))
    args = parser.parse_args()

    if args.avx2:
        os.environ.update(AVX2_ONLY)
    ours = []
    by_precision: dict[str, list[dict[str, Any]]] = {}
    with tempfile.TemporaryDirectory() as folder:
        experiment = Path(folder) / "speed.toml"
        experiment.write_text(
            f"data.path = {json.dumps(str(args.data.resolve()), ensure_ascii=False)}\nbudget.flops = 1.5e15\n"
            f'model = {{ width = {args.width}, context = {args.context} }}\ntrain.precision = "{args.precision}"\n'
            f'memory = {{ plugin = "engram", rows = {args.rows} }}\n',
            encoding="utf-8",
        )
        for _ in range(args.rounds):
            ours.append(measure([args.memgrid, "bench", str(experiment), "--json", "--device", args.device], {}))
            on_gpu = ours[0]["device"] == "cuda"
            mode = "mode=graph" if on_gpu else "mode=compile"
            sizes = [f"width={args.width}", f"context={args.context}", f"rows={args.rows}"]
            reference = [sys.executable, str(ROOT / "scripts/reference/reference.py"), "bench", str(args.data)]
            for precision in ["bf16"] if on_gpu else sorted({"f32", ours[0]["precision"]}):
                command = [*reference, mode, *sizes, f"precision={precision}"]
                timed = measure(command, {} if on_gpu else {"CUDA_VISIBLE_DEVICES": ""})
                by_precision.setdefault(precision, []).append(timed)

    medians = {name: statistics.median(run["ms_per_step"] for run in runs) for name, runs in by_precision.items()}
    fastest = min(medians, key=medians.__getitem__)
    theirs = by_precision[fastest]
    libraries = ", ".join(f"{name} {number}" for name, number in ours[0]["versions"].items())
    print(f"{ours[0]['device_name']}, {len(os.sched_getaffinity(0))} cores; {libraries}; PyTorch {version('torch')}")
    print(f"{' '.join(sizes)}; memgrid in {ours[0]['precision']}, the reference with {mode} in {fastest}")
    for name in medians.keys() - {fastest}:
        print(f"The reference is slower in {name}: {medians[name]:.4g} ms a step")
    for label, key, unit in (("ms a step", "ms_per_step", 1.0), ("peak host GB", "peak_bytes", 1e9)):
        mine, other = ([run[key] / unit for run in runs] for runs in (ours, theirs))
        ratio = statistics.median(other) / statistics.median(mine)
        listed = [", ".join(f"{number:.4g}" for number in numbers) for numbers in (mine, other)]
        print(f"{label}: memgrid {listed[0]}; reference {listed[1]}; reference / memgrid {ratio:.2f}")


if __name__ == "__main__":
    main()
