"""Checks and times the CUDA back end on this machine's GPU, going on past any failure.

The exit code is 1 if any check failed, else 4 if a speed target was missed, else 3 if any was skipped, else 0.
"""

import argparse
import json
import signal
import sys
import tempfile
from pathlib import Path

from harness import Harness
from program import Program
from soundness import Soundness, cpu_losses
from timings import Timings

ROOT = Path(__file__).resolve().parents[2]
IS_BUNDLE = (ROOT / "bin/memgrid").exists()
CPU_FIGURES = "cpu-losses.json"

# In the order of their worth: a GPU may be lent for only a few minutes.
NAMES = (
    "machine", "kernels", "ops", "training", "repeats", "speed", "table", "reference", "score", "sharing", "start",
    "sanitizer", "wide", "host",
)  # fmt: skip


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="gpu-check", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"all by default, or some of: {', '.join(NAMES)}")
    parser.add_argument("--build", type=Path, default=ROOT if IS_BUNDLE else ROOT / "build", help="holds bin/ and lib/")
    parser.add_argument("--data", type=Path, help="the shards; by default the bundle's, or data/stand-in")
    parser.add_argument("--log", type=Path, default=Path("gpu-check.log"), help="default: %(default)s")
    parser.add_argument("--minutes", type=float, default=9, help="skip what is left after this; default: %(default)s")
    parser.add_argument("--rehearse", action="store_true", help="use tiny sizes, at which the figures mean nothing")
    parser.add_argument("--save-cpu-figures", type=Path, metavar="DIR", help="only train on the CPU, for a bundle")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.parts if name not in NAMES]:
        parser.error(f"there is no part '{unknown[0]}'; the parts are {', '.join(NAMES)}")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    harness = Harness(arguments.log, 60 * arguments.minutes)
    data = (arguments.data or ROOT / ("data" if IS_BUNDLE else "data/stand-in")).resolve()
    reference = ROOT / "scripts/reference/reference.py"
    with tempfile.TemporaryDirectory(prefix="memgrid-gpu-check-") as scratch:
        program = Program(harness, arguments.build.resolve(), data, reference, Path(scratch), arguments.rehearse)
        if arguments.save_cpu_figures:
            with harness.check("the CPU's figures"):
                (arguments.save_cpu_figures / CPU_FIGURES).write_text(json.dumps(cpu_losses(program)))
        else:
            soundness, timings = Soundness(program, data / CPU_FIGURES), Timings(program)
            for name in NAMES:
                if name in (arguments.parts or NAMES):
                    getattr(timings if hasattr(timings, name) else soundness, name)()
    print("\n==== Summary", *harness.findings, sep="\n", file=harness.log)
    passed, failed, missed, skipped = map(harness.count, ("pass", "FAIL", "MISS", "SKIP"))
    harness.say(f"{passed} passed, {failed} failed, {missed} missed, {skipped} skipped. The log is {arguments.log}.")
    return 1 if failed else 4 if missed else 3 if skipped else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
