"""Runs commands against a deadline, and keeps the log and the findings."""

import contextlib
import os
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

OUT_OF_TIME = "out of time; see --minutes, and the stages in --help"


class Failed(Exception):
    """The check ran, or should have, and the result is wrong."""


class Missed(Exception):
    """The result is right, and slower than its target."""


class Skipped(Exception):
    """The check cannot run here."""


@dataclass
class Finding:
    name: str
    text: str = ""
    verdict: str = "pass"

    def __str__(self) -> str:
        return f"{self.verdict:4}  {self.name:44}  {self.text}".rstrip().replace("\n", "\n        ")


@dataclass
class Ended:
    code: int | None  # None if it was cut short.
    output: str
    complaints: str
    was_late: bool  # Whether that was for the part's deadline, and not for its own limit.

    def require_success(self) -> str:
        if self.code is None:
            raise Skipped(OUT_OF_TIME) if self.was_late else Failed("no end within its time limit")
        if self.code != 0:
            last = (self.complaints.strip() or self.output.strip() or "no output").splitlines()[-5:]
            raise Failed(f"exit {self.code}: " + "\n".join(line[:400] for line in last))
        return self.output


def stop(process: subprocess.Popen[bytes]) -> None:
    """Ends a command and what it started. The first signal lets a sweep stop its runs and its MPS daemon."""
    for number, patience in ((signal.SIGTERM, 5), (signal.SIGKILL, None)):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, number)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(patience)


class Harness:
    def __init__(self, log: Path, seconds: float) -> None:
        log.parent.mkdir(parents=True, exist_ok=True)
        self.log = log.open("w", buffering=1, encoding="utf-8")
        self.started = time.monotonic()
        self.findings: list[Finding] = []
        self.variables: dict[str, str] = {}  # For every command.
        self.end_after(seconds)

    def end_after(self, seconds: float) -> None:
        """They count from the start of all checks."""
        self.deadline = self.started + seconds

    def say(self, text: str) -> None:
        print(text)
        print(text, file=self.log)

    @contextlib.contextmanager
    def check(self, name: str) -> Iterator[Finding]:
        """Whatever goes wrong inside ends this check alone."""
        finding = Finding(name)
        print(f"\n==== {name}", file=self.log)
        try:
            yield finding
        except Skipped as reason:
            finding.verdict, finding.text = "SKIP", str(reason)
        except Missed as reason:
            finding.verdict, finding.text = "MISS", str(reason)
        except Failed as reason:
            finding.verdict, finding.text = "FAIL", str(reason)
        except Exception as error:
            finding.verdict, finding.text = "FAIL", f"{type(error).__name__}: {error}"
        self.findings.append(finding)
        self.say(str(finding))

    def run(self, words: Sequence[object], limit: float = 90, variables: Mapping[str, str] | None = None) -> str:
        """Returns the standard output of a command that succeeds."""
        return self.attempt(words, limit, variables).require_success()

    def attempt(self, words: Sequence[object], limit: float = 90, variables: Mapping[str, str] | None = None) -> Ended:
        """Both outputs go to the log."""
        left = self.deadline - time.monotonic()
        if left <= 0:
            raise Skipped(OUT_OF_TIME)
        command = [str(word) for word in words]
        variables = {**self.variables, **(variables or {})}
        print("$", *(f"{name}={value}" for name, value in variables.items()), shlex.join(command), file=self.log)
        started = time.monotonic()
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as errors:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=errors,
                env={**os.environ, **variables},
                start_new_session=True,
            )
            try:
                code: int | None = process.wait(min(limit, left))
            except subprocess.TimeoutExpired:
                code = None
            finally:
                stop(process)
            out.seek(0)
            errors.seek(0)
            output, complaints = (stream.read().decode(errors="replace") for stream in (out, errors))
        print(f"{output}{complaints}[exit {code} after {time.monotonic() - started:.1f} s]", file=self.log)
        return Ended(code, output, complaints, left < limit)

    def count(self, verdict: str) -> int:
        return sum(finding.verdict == verdict for finding in self.findings)
