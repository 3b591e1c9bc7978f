"""How fast the GPU is: each target of docs/performance.md, and which of the alternatives to take."""

import functools
import shutil
from collections.abc import Mapping

from harness import Finding, Missed, Skipped
from program import Program, Settings

# For each of the back end's variables, the values to time beside its default.
ALTERNATIVES = {
    "MEMGRID_CUDA_ATTENTION": ("simple",),
    "MEMGRID_CUDA_PRODUCTS": ("first",),
    "MEMGRID_CUDA_TEAMS": ("warps",),
    "MEMGRID_CUDA_SYMMETRY": ("halves",),
    "MEMGRID_CUDA_UPLOADS": ("ahead",),
    "MEMGRID_CUDA_BRANCHES": ("1", "2", "4", "16"),
}
LEAST_NOISE = 0.01
WIDE: Settings = {"model.width": 512}
FOUR_BILLION_PARAMETERS: Settings = {"memory.rows": 4 * 10**9 // 256}


def winners(steps: Mapping[tuple[str, str], float], usual: float, noise: float) -> dict[str, str]:
    """For each variable, its fastest value, if that beats the defaults by more than the noise."""
    slowest_first = sorted(steps.items(), key=lambda entry: -entry[1])
    return {name: value for (name, value), step in slowest_first if step < usual * (1 - noise)}


def judge(finding: Finding, text: str, is_met: bool, target: str) -> None:
    finding.text = f"{text}; the target is {target}"
    if not is_met:
        raise Missed(finding.text)


class Timings:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.check = program.harness.check

    @functools.cached_property
    def usual_step(self) -> float:
        return self.program.milliseconds({})

    def relative(self, step: float) -> str:
        return f"{step:.3f} ms, {step / self.usual_step:.3f} of the defaults"

    def speed(self) -> None:
        with self.check("step: defaults") as finding:
            again = self.program.milliseconds({})
            noise = max(LEAST_NOISE, abs(again / self.usual_step - 1))
            finding.text = f"{self.usual_step:.3f} ms, and again {again:.3f} ms"
        if finding.verdict != "pass":
            return
        with self.check("step: no fusion") as finding:
            finding.text = self.relative(self.program.milliseconds({"train.fuse": False}))
        steps: dict[tuple[str, str], float] = {}
        for name, values in ALTERNATIVES.items():
            for value in values:
                with self.check(f"step: {name}={value}") as finding:
                    steps[name, value] = self.program.milliseconds({}, {name: value})
                    finding.text = self.relative(steps[name, value])
        with self.check("the fastest choices") as finding:
            if len(steps) < sum(map(len, ALTERNATIVES.values())):
                raise Skipped("some alternative was not timed")
            chosen = winners(steps, self.usual_step, noise)
            best = self.program.milliseconds({}, chosen) if chosen else self.usual_step
            names = " ".join(f"{name}={value}" for name, value in chosen.items()) or "the defaults"
            is_near = self.usual_step <= 1.1 * min(best, *steps.values())
            judge(finding, f"{names}: {self.relative(best)}", is_near, "the defaults within 10 % of the fastest")

    def table(self) -> None:
        without = functools.cache(lambda: self.program.milliseconds({"memory.plugin": "none"}))
        for power in (18, 22):
            with self.check(f"the table's cost at 2^{power} rows") as finding:
                step = self.program.milliseconds({"memory.rows": 2**power})
                cost = step / without() - 1
                judge(
                    finding, f"{step:.3f} ms against {without():.3f} ms: {100 * cost:.1f} %", cost < 0.08, "under 8 %"
                )
        ways = {
            "host": ("host", {}),
            "host, a warp an item": ("host", {"MEMGRID_CUDA_TEAMS": "warps"}),
            "mapped": ("mapped", {}),
        }
        for name, (storage, variables) in ways.items():
            with self.check(f"step: storage {name}") as finding:
                finding.text = self.relative(self.program.milliseconds({"memory.storage": storage}, variables))

    def host(self) -> None:
        """With its moments the table takes 48 GB, once on the card and once on the host."""
        with self.check("4 G parameters on the host") as finding:
            on_card, on_host = (
                self.program.milliseconds({**FOUR_BILLION_PARAMETERS, "memory.storage": storage})
                for storage in ("device", "host")
            )
            text = f"{on_host:.3f} ms against {on_card:.3f} ms on the card: {on_host / on_card:.2f} times"
            judge(finding, text, on_host <= 1.3 * on_card, "at most 1.3")

    def reference(self) -> None:
        self.beside_reference(256, 1.5)

    def wide(self) -> None:
        with self.check("step: width 512, symmetry in halves") as finding:  # Muon's share grows with the width.
            whole = self.program.milliseconds(WIDE)
            halves = self.program.milliseconds(WIDE, {"MEMGRID_CUDA_SYMMETRY": "halves"})
            finding.text = f"{halves:.3f} ms, {halves / whole:.3f} of the defaults at that width"
        self.beside_reference(512, 1.2)

    def beside_reference(self, width: int, target: float) -> None:
        with self.check(f"step beside the reference, width {width}") as finding:
            ours = self.program.milliseconds({"model.width": width})
            theirs = self.program.reference_figures("bench", "mode=graph", f"width={width}")["ms_per_step"]
            text = f"{ours:.3f} ms against {theirs:.3f} ms: {theirs / ours:.2f} times its speed"
            judge(finding, text, theirs >= target * ours, str(target))

    def sharing(self) -> None:
        """Four runs, so that some start while others are saved."""
        ways = {
            "one at a time": ["--per-gpu=1"],
            "two processes": ["--per-gpu=2"],
            "two under MPS": ["--per-gpu=2", "--mps"],
        }
        runs: Settings = {"seeds": [1, 2, 3, 4], "keep": "weights"}
        seconds: dict[str, float] = {}
        for name, words in ways.items():
            with self.check(f"four runs, {name}") as finding:
                if "--mps" in words and shutil.which("nvidia-cuda-mps-control") is None:
                    raise Skipped("nvidia-cuda-mps-control is not installed")
                outcome = self.program.train(runs, 2000, *words)
                seconds[" ".join(words)] = outcome.seconds
                each = 1e3 * outcome.seconds / (4 * outcome.result["steps"])
                finding.text = f"{outcome.seconds:.1f} s for the command, {each:.3f} ms a step"
        with self.check("step: two streams in one process") as finding:
            finding.text = self.relative(self.program.milliseconds({}, streams=2))
        with self.check("the fastest sharing") as finding:
            if len(seconds) < 2:
                raise Skipped("fewer than two ways were timed")
            finding.text = f"memgrid run {min(seconds, key=lambda words: seconds[words])}"

    def start(self) -> None:
        """A whole run of one step is an upper bound. The first of two tunes the products."""
        with self.check("from the command to the first step") as finding:
            _, seconds = (self.program.train({"data.validation_tokens": 512}, 1).seconds for _ in range(2))
            judge(finding, f"at most {seconds:.2f} s", seconds < 2, "under 2 s")
