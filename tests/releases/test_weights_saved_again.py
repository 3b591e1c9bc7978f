"""Weights that Python's safetensors has loaded and saved again, from each release and from today's program."""

import json
import random
import struct

import numpy as np
import pytest
import safetensors
from safetensors.numpy import load_file, save_file

# The bits of an element, by the format's specification. The library confirms each size in the test.
BITS = {
    4: "F4",
    6: "F6_E2M3 F6_E3M2",
    8: "BOOL U8 I8 F8_E5M2 F8_E4M3 F8_E8M0 F8_E4M3FNUZ F8_E5M2FNUZ",
    16: "I16 U16 F16 BF16",
    32: "I32 U32 F32",
    64: "C64 F64 I64 U64",
}


class Weights:
    def __init__(self, program, path):
        self.program, self.path, self.copy = program, path, program.folder / "again.safetensors"
        self.tensors = load_file(path)
        with safetensors.safe_open(path, "np") as file:
            self.metadata = file.metadata()

    def attempt(self, path):
        return self.program.attempt("eval", path, "--data", "data", "--device", "cpu", "--threads", 1, "--json")

    def score(self, path):
        result = self.attempt(path)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)["nats_per_token"]

    def refusal(self):
        result = self.attempt(self.copy)
        assert result.returncode == 1, result.stderr
        return result.stderr

    def without_checksums(self):
        return {key: value for key, value in self.metadata.items() if not key.startswith("checksum")}


@pytest.fixture
def stored(program, sample):
    return Weights(program, *sample.glob("done/runs/*/weights.safetensors"))


@pytest.fixture
def fresh(program, sample):
    program.output("run", "sample.toml", "--set", "budget.flops=2e8", "--device", "cpu", "--threads", 1)
    return Weights(program, *sample.glob("results/runs/*/weights.safetensors"))


@pytest.fixture(params=["stored", "fresh"])
def weights(request, sample):
    return request.getfixturevalue(request.param)


def write_raw(path, parts, metadata, padding=0):
    """`parts` maps a name to its dtype, shape and bytes."""
    header, data = {"__metadata__": metadata}, b""
    for name, (dtype, shape, content) in parts.items():
        header[name] = {"shape": shape, "data_offsets": [len(data), len(data) + len(content)], "dtype": dtype}
        data += content
    text = json.dumps(header).encode() + b" " * padding
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def test_they_score_the_same_with_other_metadata_and_further_tensors(weights):
    expected = weights.score(weights.path)
    further = {"notes": np.ones((3, 5), np.float16), "empty": np.ones((0, 2)), "scalar": np.array(1, np.int32)}
    for tensors, metadata in [
        (weights.tensors, weights.metadata),
        (weights.tensors | further, weights.metadata | {"format": "pt", "a": "é"}),
        (weights.tensors, weights.without_checksums()),
    ]:
        save_file(tensors, weights.copy, metadata)
        assert weights.score(weights.copy) == expected


def test_they_score_the_same_in_any_order_and_alignment(weights):
    expected, rng = weights.score(weights.path), random.Random(1)
    parts = [(n, (t["dtype"], t["shape"], t["data"])) for n, t in safetensors.deserialize(weights.path.read_bytes())]
    parts.sort()
    for padding in range(4):
        rng.shuffle(parts)
        write_raw(weights.copy, dict(parts), weights.metadata, padding)
        assert load_file(weights.copy).keys() == weights.tensors.keys()
        assert weights.score(weights.copy) == expected


def test_todays_weights_need_no_metadata(fresh):
    save_file(fresh.tensors, fresh.copy)
    assert fresh.score(fresh.copy) == fresh.score(fresh.path)


def test_a_change_is_refused_until_the_checksums_are_dropped(weights):
    changed = weights.tensors | {"memory.table": weights.tensors["memory.table"] * 2}
    save_file(changed, weights.copy, weights.metadata)
    assert "has changed since memgrid wrote it: 'memory.table'" in weights.refusal()
    save_file(changed, weights.copy, weights.without_checksums())
    assert weights.score(weights.copy) != weights.score(weights.path)

    model = weights.metadata["model"].replace('"model.context":16', '"model.context":8')
    save_file(weights.tensors, weights.copy, weights.metadata | {"model": model})
    assert "has changed since memgrid wrote it: its header" in weights.refusal()


@pytest.mark.parametrize(
    ("name", "needed"), [("embedding", "F32"), ("memory.table", "F32"), ("memory.multipliers", "I64")]
)
def test_another_dtype_is_named(stored, name, needed):
    save_file(
        stored.tensors | {name: np.ones_like(stored.tensors[name], np.float16)}, stored.copy, stored.without_checksums()
    )
    assert f"'{name}' as F16" in stored.refusal() and f"needs {needed}" in stored.refusal()


def test_every_dtype_has_its_size_and_a_foreign_file_is_not_damaged(stored):
    parts = {dtype: (dtype, [3, 4], bytes(12 * bits // 8)) for bits, names in BITS.items() for dtype in names.split()}
    for metadata in (None, {"format": "pt", "checksum": "its own"}):
        write_raw(stored.copy, parts, metadata)
        assert len(safetensors.deserialize(stored.copy.read_bytes())) == len(parts)
        assert "is a safetensors file, but no model of memgrid's" in stored.refusal()
    for dtype, (_, shape, content) in parts.items():
        write_raw(stored.copy, {"x": (dtype, shape, content * 2)}, None)
        assert "is damaged: the size of 'x'" in stored.refusal(), dtype


def test_other_files_are_told_from_damaged_ones(stored):
    sound = stored.path.read_bytes()
    for content, cause in [
        (b"version https://git-lfs.github.com/spec/v1\n", "is not a safetensors file"),
        (b"PK\3\4" + bytes(100), "is not a safetensors file"),
        (sound[:-1], "is damaged: it is cut short"),
        (sound + b"\0", "is damaged: it goes on after its last tensor"),
    ]:
        stored.copy.write_bytes(content)
        assert cause in stored.refusal()
