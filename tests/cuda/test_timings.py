"""What gpu-check concludes from times that a stand-in for the program makes up."""

import json
import re
import subprocess
import sys

import pytest

STAND_IN = """#!{python}
import json, os, sys
settings = open(sys.argv[2]).read() + "".join(f"{{name}}={{value}}\\n" for name, value in os.environ.items())
step = 1.0
for words, factor in json.loads({factors!r}).items():
    step *= factor if words + "\\n" in settings else 1
print(json.dumps({{"ms_per_step": step}}))
"""


@pytest.fixture
def conclusions(root, tmp_path):
    def check(part, factors):
        program = tmp_path / "bin/memgrid"
        program.parent.mkdir()
        program.write_text(STAND_IN.format(python=sys.executable, factors=json.dumps(factors)))
        program.chmod(0o755)
        words = [root / "scripts/gpu-check", part, "--build", tmp_path, "--data", tmp_path]
        result = subprocess.run(words, capture_output=True, text=True, cwd=tmp_path)
        lines = re.findall(r"^(pass|FAIL|MISS|SKIP)  (.+?)  +(.*)$", result.stdout, re.M)
        return result.returncode, {name: (verdict, text) for verdict, name, text in lines}

    return check


def test_the_best_value_of_each_variable_wins_unless_it_is_within_the_noise(conclusions):
    factors = {"BRANCHES=2": 0.9, "BRANCHES=4": 0.95, "UPLOADS=ahead": 0.9, "SYMMETRY=halves": 0.995, "TEAMS=warps": 2}
    code, found = conclusions("speed", factors)
    verdict, text = found["the fastest choices"]
    assert (code, verdict) == (4, "MISS")
    assert set(re.findall(r"MEMGRID_CUDA_(\w+=\w+)", text)) == {"BRANCHES=2", "UPLOADS=ahead"} and "0.810 ms" in text


def test_the_defaults_stand_when_nothing_beats_them(conclusions):
    code, found = conclusions("speed", {"ATTENTION=simple": 3})
    assert code == 0 and found["the fastest choices"][1].startswith("the defaults: 1.000 ms")


def test_each_table_size_is_judged_against_no_memory(conclusions):
    code, found = conclusions("table", {'"none"': 1 / 1.07, f"rows = {2**22}": 1.02})
    assert (code, [found[f"the table's cost at 2^{power} rows"][0] for power in (18, 22)]) == (4, ["pass", "MISS"])


@pytest.mark.parametrize(("factor", "code"), [(1.29, 0), (1.31, 4)])
def test_a_host_table_is_judged_against_one_on_the_card(conclusions, factor, code):
    assert conclusions("host", {'"host"': factor, "rows = 15625000": 2})[0] == code
