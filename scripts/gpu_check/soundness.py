"""Whether the GPU's results are right."""

import functools
import json
import shutil
from pathlib import Path

from harness import Failed, Skipped
from program import Program, Settings, require_near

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


def cpu_losses(program: Program) -> list[float]:
    return program.train({**SHORT_RUN, "train.precision": "f32"}, SHORT_STEPS, device="cpu").losses()


class Soundness:
    def __init__(self, program: Program, cpu_figures: Path) -> None:
        self.program = program
        self.harness = program.harness
        self.check = program.harness.check
        self.cpu_figures = cpu_figures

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
        def metrics(settings: Settings, branches: str, uploads: str) -> str:
            variables = {
                "MEMGRID_CUDA_PRODUCTS": "first",
                "MEMGRID_CUDA_BRANCHES": branches,
                "MEMGRID_CUDA_UPLOADS": uploads,
            }
            return self.program.train({"data.validation_tokens": 32768, **settings}, 100, variables=variables).metrics

        first = functools.cache(lambda: metrics({}, "1", ""))
        cases: dict[str, tuple[Settings, str]] = {
            "on branches": ({}, ""),
            "with uploads ahead": ({}, "ahead"),
            "with the table on the host": ({"memory.storage": "host"}, ""),
        }
        for name, (settings, uploads) in cases.items():
            with self.check(f"same bits {name}"):
                if first() != metrics(settings, "", uploads):
                    raise Failed("the metrics differ from those of one branch on the card")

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

    def sanitizer(self) -> None:
        tool = shutil.which("compute-sanitizer") or shutil.which("/usr/local/cuda/bin/compute-sanitizer")
        pattern = "Bodies.Agree*:AttentionKernels.*Definition"
        for name in ("memcheck", "racecheck"):
            with self.check(f"compute-sanitizer {name}") as finding:
                if tool is None:
                    raise Skipped("compute-sanitizer is not installed")
                finding.text = self.tests("test_cuda", pattern, tool, "--tool", name, "--error-exitcode", 9, limit=60)
