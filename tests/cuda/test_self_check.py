"""The self-check on the emulated GPU, with kernels that are broken on purpose."""

import json
import os
import re
import subprocess

import pytest

EXPERIMENT = """
data = {{ path = "{data}", validation_tokens = 8 }}
budget.flops = 5e6
model = {{ width = 64, blocks = 1, hidden = 16, context = 4 }}
train = {{ batch = 2, evaluations = 0 }}
optim.matrices.steps = 1
memory = {{ plugin = "engram", rows = 4000, heads = 1, before_block = 0 }}
"""


@pytest.fixture
def on_gpu(emulated, tiny_data, tmp_path):
    prefix, preload = emulated
    (tmp_path / "tiny.toml").write_text(EXPERIMENT.format(data=tiny_data))

    def call(*words, faults, code=0, **variables):
        variables = {"MEMGRID_CUDA_CHECK": "small", "MEMGRID_EMULATOR_FAULTS": faults, **variables}
        env = {**os.environ, **preload, "OMP_WAIT_POLICY": "passive", **variables}
        command = [prefix / "bin/memgrid", *words]
        result = subprocess.run(command, capture_output=True, text=True, env=env, cwd=tmp_path, timeout=1800)
        assert result.returncode == code, result.stdout + result.stderr
        return result.stdout + result.stderr

    return call


def test_a_sound_card_keeps_every_kernel_and_each_value_is_timed(on_gpu, root, tmp_path):
    assert "agree with the CPU" in on_gpu("doctor", "--gpu", faults="")
    [card] = json.loads((tmp_path / "memgrid-gpu-report.json").read_text())["cards"]
    rows = re.findall(r"^\| `MEMGRID_CUDA_(\w+)` \| (.+?) \|", (root / "docs/gpu.md").read_text(), re.M)
    documented = {(name.lower(), value) for name, values in rows for value in re.findall(r"\w+", values)}
    assert {(trial["name"], trial["value"]) for trial in card["kernels"]} == documented - {("attention", "flash")}
    assert all(not trial["fault"] and trial["step_seconds"] > 0 for trial in card["kernels"])
    assert 0 < max(trial["error_share"] for trial in card["kernels"]) < 0.5


def test_broken_kernels_are_replaced_and_no_others_are_blamed(on_gpu, tmp_path):
    faults = "skip:FlashKeyGradient,trap:HeadWeightGradient,chains,skip:ProductGroup,edges"
    printed = on_gpu("doctor", "--gpu", "--out", "report.json", faults=faults)
    [card] = json.loads((tmp_path / "report.json").read_text())["cards"]
    wrong = {f"{trial['name']}={trial['value']}": trial["fault"] for trial in card["kernels"] if trial["fault"]}
    branches = {f"branches={count}" for count in (2, 4, 8, 16)}
    assert set(wrong) == {"attention=checked", "head=fused", "epilogues=chained", "groups=all", *branches}
    assert "'attention'" in wrong["attention=checked"]
    assert "'head_loss gradient' faults" in wrong["head=fused"] and "illegal memory access" in wrong["head=fused"]
    assert "the op 'product" in wrong["epilogues=chained"] and "is the first that differs" in wrong["epilogues=chained"]
    assert "head=fused is wrong on Emulated GPU, so head=bands is used" in printed

    refusal = on_gpu("run", "tiny.toml", faults=faults, code=1, MEMGRID_CUDA_ATTENTION="flash")
    assert "MEMGRID_CUDA_ATTENTION=flash asks for kernels that are wrong" in refusal
    printed = on_gpu("run", "tiny.toml", faults=faults)
    assert "Checking" not in printed and "Warning: epilogues=chained is wrong" in printed
    on_gpu("run", "tiny.toml", "--device", "cpu", "--results", "cpu", faults="")
    gpu, cpu = (
        json.loads(next(tmp_path.glob(f"{name}/runs/*/result.json")).read_text()) for name in ("results", "cpu")
    )
    assert gpu["device"] == "cuda" and card["choices"].items() <= gpu["versions"].items()
    assert gpu["nats_per_token"] == pytest.approx(cpu["nats_per_token"], abs=0.01)


@pytest.mark.parametrize(
    ("command", "faults", "said"),
    [
        ("run", "skip:RmsNorm,skip:AdamW", "the op 'rms_norm' is the first that differs"),
        ("bench", "trap:Gather", "the op 'gather' faults"),
    ],
)
def test_nothing_trains_if_the_step_itself_is_wrong(on_gpu, tmp_path, command, faults, said):
    for _ in range(2):  # A failure is never taken from the record.
        printed = on_gpu(command, "tiny.toml", faults=faults, code=1)
        assert "Checking" in printed and f"fails its check, so nothing runs on it: {said}" in printed
    assert not (tmp_path / "results/runs").exists()


def test_an_opened_model_is_checked_too_and_keeps_a_mapped_table_off_the_card(on_gpu, tmp_path):
    def generate(storage, **options):
        on_gpu("run", "tiny.toml", "--device=cpu", "--results", storage, f"--set=memory.storage={storage}", faults="")
        [run] = tmp_path.glob(f"{storage}/runs/*")
        return on_gpu("generate", run, "--device=cuda", "--prompt=a", "--tokens=1", **options)

    small_card = {"faults": "small card", "MEMGRID_CUDA_CHECK": "off", "MEMGRID_CUDA_PRODUCTS": "plain"}
    assert "unchecked" in generate("mapped", **small_card)
    assert "out of memory" in generate("device", code=1, **small_card)
    assert "the op 'gather' faults" in generate("device", faults="trap:Gather", code=1)
