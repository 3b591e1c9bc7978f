"""The CPU back end that is chosen, against what the kernel says of the processor."""

import json
from pathlib import Path

import pytest

FLAGS = set(Path("/proc/cpuinfo").read_text().split())
LEVELS = [level for level, flag in (("avx512", "avx512bw"), ("avx2", "avx2")) if flag in FLAGS] + ["baseline"]


@pytest.fixture
def file(tiny_data, tmp_path):
    path = tmp_path / "small.toml"
    path.write_text(f'data.path = "{tiny_data}"\nbudget.flops = 1e9\nmodel = {{ width = 64, context = 16 }}\n')
    return path


def vectors(memgrid, file):
    return json.loads(memgrid("bench", file, "--device", "cpu", "--seconds", 0, "--json").stdout)["versions"]["vectors"]


def test_the_widest_vectors_are_taken_unless_others_are_named(memgrid, file, monkeypatch):
    assert vectors(memgrid, file) == LEVELS[0]
    for level in LEVELS[1:]:
        monkeypatch.setenv("MEMGRID_CPU_VECTORS", level)
        assert vectors(memgrid, file) == level
    monkeypatch.setenv("MEMGRID_CPU_VECTORS", "avx3")
    assert "MEMGRID_CPU_VECTORS must be one of" in memgrid("bench", file, "--device", "cpu", code=1).stderr


def test_bf16_is_recommended_only_where_it_is_faster(memgrid, file, monkeypatch):
    def recommended(*words):
        return 'train.precision = "bf16"' in memgrid(*words, cwd=file.parent).stdout

    plan = ["plan", file, "--device", "cpu"]
    assert recommended(*plan) == recommended("doctor") == ("avx512_bf16" in FLAGS)
    assert not recommended(*plan, "--set", "train.precision=f32")
    if "avx2" in LEVELS:
        monkeypatch.setenv("MEMGRID_CPU_VECTORS", "avx2")
        monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
        assert not recommended(*plan) and not recommended("doctor")
