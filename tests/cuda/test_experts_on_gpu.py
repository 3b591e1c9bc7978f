"""A whole run with a mixture of experts, on the emulated GPU, with its launches merged and on parallel branches."""

import json
import os
import subprocess

import pytest

EXPERIMENT = """
budget = { plugin = "steps", steps = 3 }
data.validation_tokens = 32
train = { batch = 2, accumulate = 2, warmup = 1, evaluations = 0, precision = "bf16" }
optim.matrices.steps = 1

[model]
width = 64
blocks = 1
context = 16
ffn = "moe"
experts = 3
active_experts = 2
shared_experts = 1
expert_hidden = 8
"""


def test_it_follows_the_cpu_and_repeats_on_any_branches(emulated, tiny_data, tmp_path):
    prefix, env = emulated
    (tmp_path / "moe.toml").write_text(f'data.path = "{tiny_data}"' + EXPERIMENT)

    def metrics(device, branches):
        store = tmp_path / f"{device}-{branches}"
        choices = {"MEMGRID_CUDA_PRODUCTS": "first", "MEMGRID_CUDA_CHECK": "off", "MEMGRID_CUDA_BRANCHES": branches}
        words = [prefix / "bin/memgrid", "run", tmp_path / "moe.toml", "--device", device, "--results", store]
        subprocess.run(words, env={**os.environ, **env, **choices}, check=True, timeout=900)
        (file,) = store.glob("runs/*/metrics.jsonl")
        return [json.loads(line) for line in file.read_text().splitlines()]

    cpu, gpu = metrics("cpu", "1"), metrics("cuda", "8")
    assert metrics("cuda", "1") == gpu
    for key, tolerance in (("loss", 1e-3), ("grad_norm", 2e-2)):
        assert [step[key] for step in gpu[:3]] == pytest.approx([step[key] for step in cpu[:3]], rel=tolerance)
    assert gpu[0]["logged"]["model.load.0"] == pytest.approx(cpu[0]["logged"]["model.load.0"], abs=0.05)
