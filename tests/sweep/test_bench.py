import json

import pytest


@pytest.fixture
def file(tiny_data, tmp_path):
    path = tmp_path / "timed.toml"
    path.write_text(
        f'data.path = "{tiny_data}"\nbudget.flops = 1e9\nmodel = {{ width = 128, context = 16 }}\ntrain.batch = 2\n'
        'baseline = "none"\n[variants]\nnone = {}\ntable.memory = { plugin = "engram", rows = 100 }\n'
    )
    return path


@pytest.mark.parametrize("streams", [1, 2])
def test_the_figures_agree_with_the_plan_and_nothing_is_stored(memgrid, file, streams):
    words = ["--device", "cpu", "--json"]
    timed = json.loads(memgrid("bench", file, *words, "--seconds", 0, "--streams", streams, cwd=file.parent).stdout)
    planned = json.loads(memgrid("plan", file, *words, cwd=file.parent).stdout)[1]
    seconds = timed["ms_per_step"] / 1e3
    assert timed["run"] == "table seed=1"
    assert timed["tokens_per_second"] * seconds == pytest.approx(32)
    assert timed["tflops"] * 1e12 * seconds == pytest.approx(planned["flops_per_step"])
    ops = {op["op"]: op for op in timed["ops"]}
    assert (ops["attention"]["launches"], ops["sparse adamw"]["launches"]) == (2, 1)
    assert ops.pop("inputs, on the host")["bound"] == "host"
    assert all(op["floor_ms"] > 0 and op["bound"] in ("arithmetic", "bandwidth") for op in ops.values())
    assert list(file.parent.iterdir()) == [file]


def test_bad_choices_are_named(memgrid, file):
    assert "did you mean 'table'" in memgrid("bench", file, "--variant", "tabel", code=1).stderr.lower()
    assert "--streams" in memgrid("bench", file, "--streams", 0, code=1).stderr
