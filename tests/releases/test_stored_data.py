"""What each release stored still opens. A release's folder is never rewritten; a new format gets a new folder.

It holds an experiment and its prepared data, a store with the run done, and a store with the same run stopped.
"""

import csv
import json
import shutil
from pathlib import Path

import pytest

RELEASES = sorted(file.parent for file in Path(__file__).parent.glob("*/sample.toml"))


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def sample(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "sample")


def only_run(store):
    [folder] = store.glob("runs/*")
    return folder


def score(store):
    return json.loads((only_run(store) / "result.json").read_text())["nats_per_byte"]


def table(store):
    with open(store / "sample/runs.csv", newline="") as file:
        return list(csv.DictReader(file))


def test_a_finished_run_keeps_its_id_its_score_and_its_columns(memgrid, sample):
    store = sample / "done"
    [before] = table(store)
    assert "0 to train" in memgrid("run", sample / "sample.toml", "--results", store, "--device", "cpu").stdout
    [after] = table(store)
    assert after["status"] in ("done", "stale")  # Another build of the plugins has other hashes.
    kept = before.keys() - {"status", "cause"}
    assert {column: after[column] for column in kept} == {column: before[column] for column in kept}


def test_the_weights_give_the_recorded_score(memgrid, sample):
    output = memgrid("eval", only_run(sample / "done"), "--data", sample / "data", "--device", "cpu", "--json").stdout
    assert json.loads(output)["nats_per_byte"] == pytest.approx(score(sample / "done"), abs=1e-5)


def test_the_checkpoint_resumes_to_the_finished_runs_score(memgrid, sample):
    store = sample / "stopped"
    metrics = only_run(store) / "metrics.jsonl"
    before = metrics.read_text()
    result = memgrid("run", sample / "sample.toml", "--results", store, "--device", "cpu")
    assert "resumed" in result.stdout and "going back" not in result.stderr
    assert metrics.read_text().startswith(before)
    assert score(store) == pytest.approx(score(sample / "done"), abs=1e-4)
