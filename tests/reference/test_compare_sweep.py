import re
import subprocess
import sys

import numpy as np
import pytest

EXPERIMENT = """
data = { path = ".", vocab = 8192, end_token = 0 }
budget.flops = 2e10
model = { width = 128, context = 16 }
train = { batch = 4, warmup = 4, lr = 0.01 }
[variants]
none = {}
full.memory = { plugin = "engram", rows = 500, heads = 2, orders = [2], before_block = 0, gate = true, conv = true }
"""


@pytest.fixture
def compare(root, build, tmp_path):
    tokens = np.random.default_rng(0).integers(1, 20, 5000).astype("<u2")
    for name, part in (("train.bin", tokens[500:]), ("val.bin", tokens[:497])):
        header = np.array([20240520, 1, len(part), *[0] * 253], dtype="<i4")
        (tmp_path / name).write_bytes(header.tobytes() + part.tobytes())
    (tmp_path / "sweep.toml").write_text(EXPERIMENT)
    script = [sys.executable, root / "scripts/compare_sweep.py", tmp_path / "sweep.toml"]
    words = [*script, "--memgrid", build / "bin/memgrid", "--device=cpu", "--mode=eager"]
    return lambda *more: subprocess.run([*words, *more], capture_output=True, text=True)


def test_both_sides_train_the_same_experiment(compare):
    result = compare()
    assert result.returncode == 0, result.stderr
    scores = re.findall(r"nats a token, (\w+): memgrid (\S+); reference (\S+)", result.stdout)
    assert [variant for variant, *_ in scores] == ["none", "full"]
    # Both must have come from ln 8192 to about the text's entropy.
    assert all(float(score) == pytest.approx(np.log(19), abs=0.15) for _, *pair in scores for score in pair)
    assert re.search(r"reference / memgrid \d", result.stdout)


def test_a_model_that_the_reference_lacks_is_refused(compare):
    result = compare("--set", "model.blocks=4", "--set", "budget.flops=2e9")
    assert result.returncode == 1 and re.search(r"the variant none has \d+ steps, and \d+ in the ref", result.stderr)
