#!/usr/bin/env python3
"""Kills a tiny sweep's processes at random moments, and checks that it ends with the files of an undisturbed one.

It is too slow for the test suite. Each kill is a SIGKILL to the supervisor or to one of its children. A sweep that
ends before the last kill is compared, and begun again.
"""

import argparse
import contextlib
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

EXPERIMENT = """
seeds = [1, 2]
retries = 100
data = { path = "data", max_passes = 1000 }
budget.flops = 4e8
model = { width = 64, context = 16, hidden = 8, blocks = 2 }
train = { batch = 4, warmup = 5, evaluations = 2, evaluation_tokens = 64, checkpoint_seconds = 0.005 }

[variants]
none = {}
table.memory = { plugin = "engram", rows = 64 }
"""


class Sweep:
    def __init__(self, program: Path, folder: Path) -> None:
        self.program, self.folder = program, folder

    def prepare(self, rng: random.Random) -> None:
        words = ["".join(rng.choices("etaoinshrdlu", k=rng.randint(2, 7))) for _ in range(300)]
        texts = (" ".join(rng.choices(words, k=40)) for _ in range(400))
        (self.folder / "text.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
        (self.folder / "sweep.toml").write_text(EXPERIMENT)
        command = [str(self.program), "prepare", "text.jsonl", "--out", "data", "--vocab", "320"]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True)

    def start(self) -> "subprocess.Popen[bytes]":
        command = [str(self.program), "run", "sweep.toml", "--device", "cpu", "--jobs", "1", "--threads", "1"]
        with open(self.folder / "sweep.log", "ab") as log:
            return subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)

    def take_outcome(self) -> dict[Path, bytes]:
        """Reads what must not depend on the kills, and empties the store."""
        store = self.folder / "results"
        patterns = ["sweep/runs.csv", "runs/*/metrics.jsonl", "runs/*/*.safetensors*"]
        outcome = {file.relative_to(store): file.read_bytes() for pattern in patterns for file in store.glob(pattern)}
        shutil.rmtree(store)
        return outcome


def children_of(process: int) -> list[int]:
    return [int(word) for word in Path(f"/proc/{process}/task/{process}/children").read_text().split()]


def kill_one(process: "subprocess.Popen[bytes]", rng: random.Random) -> str:
    """Returns what it killed, or nothing where that had just ended."""
    children = children_of(process.pid)
    if children and rng.random() < 0.5:
        with contextlib.suppress(ProcessLookupError):
            os.kill(rng.choice(children), signal.SIGKILL)
            return "a child"
        return ""
    process.kill()
    return "the supervisor" if process.wait() == -signal.SIGKILL else ""


def disturb(sweep: Sweep, kills: Counter[str], most: int, mean_wait: float, rng: random.Random) -> None:
    """Gives the command until it succeeds."""
    process = sweep.start()
    while process.poll() != 0:
        if process.returncode is not None:
            # A causality check that is killed twice fails its run, which the next command takes up.
            if process.returncode not in (-signal.SIGKILL, 2) or (process.returncode == 2 and kills.total() >= most):
                sys.exit(
                    f"memgrid exited with {process.returncode}:\n{(sweep.folder / 'sweep.log').read_text()[-2000:]}"
                )
            process = sweep.start()
        time.sleep(rng.expovariate(1 / mean_wait))
        if kills.total() < most and process.poll() is None and (victim := kill_one(process, rng)):
            kills[victim] += 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, nargs="?", default=Path("build/bin/memgrid"))
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    rng = random.Random(options.seed)
    with tempfile.TemporaryDirectory(prefix="memgrid-kills-") as folder:
        sweep = Sweep(options.program.resolve(), Path(folder))
        sweep.prepare(rng)
        kills: Counter[str] = Counter()
        began = time.monotonic()
        disturb(sweep, kills, 0, 0.01, rng)
        mean_wait = (time.monotonic() - began) / 20
        expected = sweep.take_outcome()
        sweeps = 0
        while kills.total() < options.kills:
            disturb(sweep, kills, options.kills, mean_wait, rng)
            outcome = sweep.take_outcome()
            sweeps += 1
            if differing := [str(name) for name in expected | outcome if expected.get(name) != outcome.get(name)]:
                sys.exit(f"After {kills.total()} kills these differ: {', '.join(differing)}")
        resumed = (sweep.folder / "sweep.log").read_text().count("resumed")
        print(f"{kills.total()} kills, {kills['the supervisor']} of them of the supervisor, and {resumed} resumes.")
        print(f"All {sweeps} sweeps ended with the undisturbed table, metrics and weights.")


if __name__ == "__main__":
    main()
