"""Each test runs once for each release. A release's folder is never rewritten; record.py makes a new one."""

import json
import runpy
import shutil
from pathlib import Path

import pytest

HERE = Path(__file__).parent
Program = runpy.run_path(str(HERE / "observe.py"))["Program"]
RELEASES = sorted(file.parent for file in HERE.glob("*/sample.toml"))


@pytest.fixture(scope="session", params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture(scope="session")
def frozen(release):
    """Reads one of the release's lists."""
    return lambda name: json.loads((release / f"interface/{name}.json").read_text())


@pytest.fixture
def sample(release, tmp_path):
    return shutil.copytree(release, tmp_path / "sample")


@pytest.fixture
def program(build, sample):
    """Today's program, at work in a copy of the release's folder."""
    return Program(build / "bin/memgrid", sample)
