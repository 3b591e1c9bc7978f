"""The checks, in the order of their worth: a GPU may be lent for only a few minutes."""

import functools
import json
import shutil
from collections.abc import Callable
from pathlib import Path

from harness import Failed, Skipped
from program import Program, Settings, Variables, require_near

SHORT_STEPS = 30
SHORT_RUN: Settings = {
    "model.width": 128,
    "model.context": 96,
    "train.batch": 4,
    "train.warmup": 10,
    "train.evaluations": 1,
    "data.validation_tokens": 2048,
    "memory.rows": 4096,
    "memory.gate": True,
    "memory.conv": True,
}

# What a step is timed with besides the defaults.
ALTERNATIVES: dict[str, tuple[Settings, Variables]] = {
    "defaults again, for the noise": ({}, {}),
    "simple attention": ({}, {"MEMGRID_CUDA_ATTENTION": "simple"}),
    "flash attention, unchecked": ({}, {"MEMGRID_CUDA_ATTENTION": "flash"}),
    "untimed products": ({}, {"MEMGRID_CUDA_PRODUCTS": "first"}),
    "a warp for every item": ({}, {"MEMGRID_CUDA_TEAMS": "warps"}),
    "1 branch": ({}, {"MEMGRID_CUDA_BRANCHES": "1"}),
    "2 branches": ({}, {"MEMGRID_CUDA_BRANCHES": "2"}),
    "16 branches": ({}, {"MEMGRID_CUDA_BRANCHES": "16"}),
    "no fusion": ({"train.fuse": False}, {}),
    "no memory": ({"memory.plugin": "none"}, {}),
    "2^22 rows": ({"memory.rows": 2**22}, {}),
    "table on the host": ({"memory.storage": "host"}, {}),
    "table on the host, not prefetched": ({"memory.storage": "mapped"}, {}),
    "width 512": ({"model.width": 512}, {}),
}


def cpu_losses(program: Program) -> list[float]:
    return program.train({**SHORT_RUN, "train.precision": "f32"}, SHORT_STEPS, device="cpu").losses()


class Parts:
    def __init__(self, program: Program, cpu_figures: Path) -> None:
        self.program = program
        self.harness = program.harness
        self.check = program.harness.check
        self.cpu_figures = cpu_figures

    def by_name(self) -> dict[str, Callable[[], None]]:
        return {name: getattr(self, name) for name in NAMES}

    def tests(self, name: str, pattern: str, *launcher: object, limit: float = 90) -> str:
        binary = self.program.build / "bin" / name
        if not binary.exists():
            raise Failed(f"{binary} is not built")
        report = self.program.scratch / "tests.json"
        report.unlink(missing_ok=True)
        self.harness.run([*launcher, binary, f"--gtest_filter={pattern}", f"--gtest_output=json:{report}"], limit)
        results = [
            test["result"] for suite in json.loads(report.read_text())["testsuites"] for test in suite["testsuite"]
        ]
        if not results:
            raise Failed(f"no test matches {pattern}")
        if skipped := results.count("SKIPPED"):
            raise Skipped(f"{skipped} of {len(results)} tests skipped")
        return f"{len(results)} tests"

    def machine(self) -> None:
        with self.check("machine") as finding:
            if shutil.which("nvidia-smi") is None:
                raise Failed("nvidia-smi is not installed")
            query = "--query-gpu=name,driver_version,memory.total"
            finding.text = "; ".join(self.harness.run(["nvidia-smi", query, "--format=csv,noheader"]).splitlines())

    def kernels(self) -> None:
        # A kernel's fault spoils its whole process, so each suite has its own.
        for suite in ("GpuQueue", "Bodies", "ProductKernels", "SortKernel", "AttentionKernels"):
            with self.check(f"kernels: {suite}") as finding:
                finding.text = self.tests("test_cuda", f"{suite}.*")

    def ops(self) -> None:
        for name in ("ops", "model"):
            with self.check(f"{name} against the oracles") as finding:
                finding.text = self.tests(f"test_{name}", "*/cuda")

    def training(self) -> None:
        @functools.cache
        def expected() -> list[float]:
            return (
                list(json.loads(self.cpu_figures.read_text()))
                if self.cpu_figures.exists()
                else cpu_losses(self.program)
            )

        for precision, tolerance in (("f32", 0.002), ("bf16", 0.01)):
            with self.check(f"training in {precision} against the CPU") as finding:
                losses = self.program.train({**SHORT_RUN, "train.precision": precision}, SHORT_STEPS).losses()
                finding.text = require_near(losses, expected(), tolerance, "nats a token")

    def repeats(self) -> None:
        def metrics(settings: Settings, branches: str) -> str:
            variables = {"MEMGRID_CUDA_PRODUCTS": "first", "MEMGRID_CUDA_BRANCHES": branches}
            return self.program.train({"data.validation_tokens": 32768, **settings}, 100, variables=variables).metrics

        first = functools.cache(lambda: metrics({}, "1"))
        cases: dict[str, Settings] = {"on branches": {}, "with the table on the host": {"memory.storage": "host"}}
        for name, settings in cases.items():
            with self.check(f"same bits {name}"):
                if first() != metrics(settings, ""):
                    raise Failed("the metrics differ from those of one branch on the card")

    @functools.cached_property
    def usual_step(self) -> float:
        return self.program.milliseconds({})

    def speed(self) -> None:
        with self.check("step: defaults") as finding:
            finding.text = f"{self.usual_step:.3f} ms"
        has_usual = finding.verdict == "pass"
        for name, (settings, variables) in ALTERNATIVES.items():
            with self.check(f"step: {name}") as finding:
                step = self.program.milliseconds(settings, variables)
                finding.text = f"{step:.3f} ms" + (
                    f", {step / self.usual_step:.3f} of the defaults" if has_usual else ""
                )

    def reference(self) -> None:
        self.beside_reference(256)

    def beside_reference(self, width: int) -> None:
        with self.check(f"step beside the reference, width {width}") as finding:
            ours = self.program.milliseconds({"model.width": width})
            theirs = self.program.reference_figures("bench", "mode=graph", f"width={width}")["ms_per_step"]
            finding.text = f"{ours:.3f} ms against {theirs:.3f} ms: {theirs / ours:.2f} times its speed"
            if ours > 1.25 * theirs:
                raise Failed(f"{finding.text}, and the least allowed is 0.8")

    def score(self) -> None:
        with self.check("1.5e15 FLOPs against the reference") as finding:
            ours = self.program.train({}).result
            bytes_per_token = ours["nats_per_token"] / ours["nats_per_byte"]
            theirs = self.program.reference_figures("train", "mode=graph", f"bytes_per_token={bytes_per_token}")
            finding.text = require_near([ours["nats_per_byte"]], [theirs["nats_per_byte"]], 0.005, "nats a byte")
        with self.check("the reference's graph against eager") as finding:
            graph, eager = (
                self.program.reference_figures("train", f"mode={mode}", "budget=1e14")["nats_per_token"]
                for mode in ("graph", "eager")
            )
            finding.text = require_near([graph], [eager], 0.03, "nats a token")

    def sharing(self) -> None:
        ways = {
            "one at a time": ["--per-gpu=1"],
            "two at a time": ["--per-gpu=2"],
            "under MPS": ["--per-gpu=2", "--mps"],
        }
        for name, words in ways.items():
            with self.check(f"two runs, {name}") as finding:
                if "--mps" in words and shutil.which("nvidia-cuda-mps-control") is None:
                    raise Skipped("nvidia-cuda-mps-control is not installed")
                finding.text = f"{self.program.train({'seeds': [1, 2]}, 2000, *words).seconds:.1f} s for the command"
        with self.check("a run of one step") as finding:
            outcome = self.program.train({"data.validation_tokens": 512}, 1)
            finding.text = f"{outcome.seconds:.1f} s for the command, with tuning"

    def sanitizer(self) -> None:
        tool = shutil.which("compute-sanitizer") or shutil.which("/usr/local/cuda/bin/compute-sanitizer")
        pattern = "Bodies.Agree*:AttentionKernels.*Definition"
        for name in ("memcheck", "racecheck"):
            with self.check(f"compute-sanitizer {name}") as finding:
                if tool is None:
                    raise Skipped("compute-sanitizer is not installed")
                finding.text = self.tests("test_cuda", pattern, tool, "--tool", name, "--error-exitcode", 9, limit=60)

    def wide(self) -> None:
        self.beside_reference(512)


NAMES = (
    "machine", "kernels", "ops", "training", "repeats", "speed", "reference", "score", "sharing", "sanitizer", "wide",
)  # fmt: skip
