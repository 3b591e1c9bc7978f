"""Pages and plots stay well formed whatever a name holds."""

import os
import random
from xml.etree import ElementTree

ODD = [*range(0x20), *range(0x7F, 0xA0), *b"<>&\"']", 0xFDD0, 0xFFFD, 0xFFFE, 0xFFFF, 0x1FFFE, 0x1F600, 0x10FFFF]


def test_every_plot_parses_as_xml(memgrid, tiny_data, tmp_path):
    codes = random.Random(1).sample(ODD[1:], len(ODD) - 1)
    names = ["".join(f"\\U{code:08x}" for code in codes[start::2]) for start in range(2)]
    file = tmp_path / "odd\ufffe.toml"
    file.write_text(
        f'data.path = "{tiny_data}"\nbudget.flops = 2e8\nmodel = {{ width = 64, context = 16 }}\nseeds = [1, 2]\n'
        f'train = {{ batch = 2, warmup = 1, evaluations = 2 }}\n[variants]\n"{names[0]}" = {{}}\n'
        f'"{names[1]}" = {{ train.lr = 1e-3 }}\n'
    )
    memgrid("run", file, "--results", tmp_path, "--device", "cpu", "--threads", 1)
    plots = list(tmp_path.glob("*/plots/*.svg"))
    assert any("\\ufffe" in "".join(text) for text in [ElementTree.parse(plot).getroot().itertext() for plot in plots])
    [page] = tmp_path.glob("*/report.html")
    assert not set(page.read_text()) & set("\ufdd0\ufffe\uffff\U0001fffe\U0010ffff\x01\x7f\x85")


def test_a_file_name_that_is_not_utf8_is_refused_as_such(memgrid, tiny_data, tmp_path):
    file = tmp_path / os.fsdecode(b"caf\xe9.toml")
    file.write_text(f'data.path = "{tiny_data}"\nbudget.flops = 2e8\nmodel = {{ width = 64, context = 16 }}\n')
    result = memgrid("run", file, "--results", tmp_path, "--device", "cpu", code=1, errors="replace")
    assert "is not UTF-8" in result.stderr
