"""The Transformer's options, against PyTorch and against the formulas of their cost; and the check of a backbone."""

import json
import random

import pytest
import torch
from plain_transformer import assert_agrees, fourth_step, loss_of

FAMILIES = {
    "llama": {"width": 128, "heads": 4, "kv_heads": 2, "rope_base": 5e5, "tied": False},
    "qwen": {"width": 96, "heads": 2, "kv_heads": 1, "head_dim": 128, "qk_norm": True, "rope_base": 1e6},
    "nanochat": {"width": 128, "head_dim": 64, "qk_norm": True, "tied": False, "softcap": 0.5, "ffn": "relu2"},
    "relu": {"ffn": "relu", "head_dim": 32},
}


def sets(options):
    return [word for key, value in options.items() for word in ("--set", f"model.{key}={json.dumps(value)}")]


@pytest.mark.parametrize("family", FAMILIES)
def test_loss_and_gradients_follow_the_formulas(take_steps, family):
    options = FAMILIES[family]
    step, weights = fourth_step(take_steps, {f"model.{key}": value for key, value in options.items()})
    assert_agrees(step, weights, loss_of(weights, torch.tensor(step["windows"]), **options))


@pytest.mark.parametrize("family", FAMILIES)
def test_each_is_causal_generates_with_a_cache_and_resumes(memgrid, family):
    lines = memgrid("plugins", "check", "transformer", *sets(FAMILIES[family])).stdout.splitlines()
    passed = {line[:22].strip() for line in lines if line[22:].startswith("ok")}
    assert passed >= {"sites", "causality", "gradients", "cached generation", "saving and loading"}


@pytest.fixture
def file(tiny_data, tmp_path):
    path = tmp_path / "model.toml"
    path.write_text(f'data.path = "{tiny_data}"\nbudget = {{ plugin = "steps", steps = 1 }}\nmodel.context = 32\n')
    return path


def test_random_shapes_are_charged_and_counted_by_the_formulas(memgrid, file):
    rng = random.Random(0)
    for _ in range(10):
        c, g, d, f, tied = rng.randrange(64, 300), rng.randint(1, 3), rng.choice([32, 64, 128]), 40, rng.random() < 0.5
        h, ffn = g * rng.randint(1, 3), rng.choice(["swiglu", "relu2"])
        options = {"width": c, "heads": h, "kv_heads": g, "head_dim": d, "hidden": f, "tied": tied, "ffn": ffn}
        (run,) = json.loads(memgrid("plan", file, "--json", *sets(options | {"blocks": 3, "softcap": 9})).stdout)
        attention, feed_forward = 2 * c * d * (h + g), (3 if ffn == "swiglu" else 2) * c * f
        assert run["flops_per_step"] == 6 * 16 * 32 * (3 * (attention + 2 * 32 * h * d + feed_forward) + c * 384)
        counts = [run[f"{part}_parameters"] for part in ("attention", "feed_forward", "embedding")]
        assert counts == [3 * attention, 3 * feed_forward, (1 if tied else 2) * c * 384]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"heads": 3}, "model.width (left at its default, 256): must be a multiple of 3, the number of heads"),
        ({"heads": 16}, "model.heads: a head must be 32, 64 or 128 wide, not 16"),
        ({"head_dim": 48, "heads": 2}, "model.head_dim: a head must be 32, 64 or 128 wide, not 48"),
        ({"kv_heads": 3}, "model.kv_heads: must divide the 4 heads"),
        ({"plugin": "transfomer"}, "did you mean 'transformer'"),
        ({"plugin": "engram"}, "there is no model plugin 'engram'"),
    ],
)
def test_shapes_that_cannot_be_are_refused_by_their_key(memgrid, file, options, message):
    assert message in memgrid("plan", file, *sets(options), code=1).stderr


@pytest.fixture
def bare(build):
    return ["--plugin-path", build / "lib/memgrid/test-plugins/bare"]


@pytest.mark.parametrize(
    ("flaw", "finding"),
    [
        ("peeks", "it peeks ahead"),
        ("batch", "it peeks across the batch"),
        ("drops", "it drops what site() returns for Stream{1}"),
        ("twice", "it offers the site Stream{0} twice"),
        ("narrow", "and must be [1, 1, 256]"),
        ("table", "only a memory may have one"),
    ],
)
def test_a_flawed_backbone_is_caught_by_name(memgrid, bare, flaw, finding):
    assert finding in memgrid("plugins", "check", "bare", *bare, *sets({"flaw": flaw}), code=1).stdout


def test_run_refuses_a_backbone_that_peeks(memgrid, bare, file):
    words = ["run", file, *bare, "--device", "cpu", *sets({"plugin": "bare", "flaw": "peeks"})]
    error = memgrid(*words, code=1, cwd=file.parent).stderr
    assert "model.plugin: the plugin 'bare' fails the causality check: it peeks ahead" in error
    assert not (file.parent / "results/runs").exists()


def test_a_missing_site_names_both_plugins(memgrid, bare, file):
    words = ["plan", file, *bare, *sets({"plugin": "bare"}), "--set", "memory.plugin=value_embedding"]
    expected = "the memory 'value_embedding' needs the site AttentionValues{0}, which the model 'bare' does not offer"
    assert expected in memgrid(*words, code=1).stderr


def test_a_buffer_follows_its_rule_and_gets_no_gradient(take_steps, bare, monkeypatch):
    monkeypatch.setenv("MEMGRID_PLUGIN_PATH", str(bare[1]))
    settings = {"model.plugin": "bare", "train.accumulate": 2, "train.lr": 0}
    steps, start, end = take_steps({"model.hidden": None, **settings}, 3)
    expected = 0
    for step in steps:
        expected = 0.5 * expected + start["embedding"][torch.tensor(step["windows"])[:, :-1]].mean()
        assert "average" not in step["gradients"]
    assert end["average"].item() == pytest.approx(expected.item(), rel=1e-3)


def test_the_commands_take_a_backbone_that_is_no_transformer(memgrid, bare, file):
    words = [file, *bare, "--device", "cpu", *sets({"plugin": "bare", "width": 64, "blocks": 2})]
    words += ["--set", "memory.plugin=engram", "--set", "memory.rows=100"]
    memgrid("run", *words, cwd=file.parent)
    (run,) = json.loads(memgrid("plan", *words, "--json", cwd=file.parent).stdout)

    def ask(command, *flags, code=0):
        return memgrid(command, run["id"], *flags, "--device", "cpu", "--json", cwd=file.parent, code=code)

    score = json.loads(ask("eval").stdout)
    assert score["nats_per_token"] == pytest.approx(score["recorded"]["nats_per_token"], abs=1e-5)
    trace = json.loads(ask("trace", "--prompt", "ab cd ef", "--subject", "cd", "--answer", " gh").stdout)
    assert {site["part"] for site in trace["sites"]} == {"residual", "memory"}
    assert "the site FeedForwardHidden{0}, which the model 'bare' does not offer" in ask("inspect", code=1).stderr
