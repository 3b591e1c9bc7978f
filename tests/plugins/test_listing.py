import json
import re
import subprocess
import sys

import pytest


def test_the_list_gives_options_defaults_and_help(memgrid):
    listing = memgrid("plugins").stdout
    assert re.search(r"^engram \(memory\): Hashed.*\n  rows = 262144 +the least size .*\(2 to 1e\+11\)$", listing, re.M)
    assert re.search(r"^  flops \(required\) ", listing, re.M)
    one = memgrid("plugins", "muon").stdout
    assert 'coefficients = "classic"' in one and "muon.so" in one and "engram" not in one
    orders = {o["name"]: o for o in json.loads(memgrid("plugins", "engram", "--json").stdout)["options"]}["orders"]
    assert orders["default"] == [2, 3]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["engrm"], "did you mean 'engram'?"),
        (["chek", "engram"], "did you mean 'check'?"),
        (["check"], "needs the plugin's NAME"),
        (["check", "engram", "--set", "memory.row=5"], "did you mean 'memory.rows'?"),
        (["check", "engram", "--kind", "data"], "--kind goes only with 'memgrid plugins new'"),
        (["new", "../up"], "a plugin's name is"),
        (["new", "engram"], "there is already a plugin 'engram'"),
        (["new", "none"], "reserved"),
        (["new", "mine", "--kind", "report"], "--kind must be"),
        (["new", "taken"], "taken already exists"),
    ],
)
def test_bad_words_are_refused_and_nothing_is_written(memgrid, tmp_path, words, message):
    (tmp_path / "taken").mkdir()
    assert message in memgrid("plugins", *words, code=1, cwd=tmp_path).stderr
    assert list(tmp_path.rglob("*")) == [tmp_path / "taken"]


def test_the_reference_is_current_and_has_every_op(root, build):
    script = [sys.executable, root / "scripts/make_reference.py", build / "bin/memgrid"]
    page = (root / "docs/reference.md").read_text()
    assert subprocess.check_output(script, text=True) == page, "run scripts/make_reference.py"
    header = re.sub(r"// The forms .* link to.\n(.+\n)+", "", (root / "runner/sdk/memgrid/ops.hpp").read_text())
    ops = re.findall(r"^\w+ [^ (]+\(.*\)(?=;)", header, re.M)
    assert len(ops) > 20 and [op for op in ops if op not in page] == []
