"""The mixture of experts, against PyTorch and against the formulas of its cost; its load, its keys and its files."""

import json
import random

import pytest
import torch
from plain_transformer import assert_agrees, attend, fourth_step, hidden_units, norm, under
from torch.nn.functional import cross_entropy

MIXTURES = {
    "swiglu": {"experts": 5, "active_experts": 2, "shared_experts": 1},
    "relu": {"experts": 7, "active_experts": 3, "shared_experts": 2, "expert_ffn": "relu"},
    "relu2": {"experts": 4, "active_experts": 2, "expert_ffn": "relu2"},
}


def keys(options):
    return {f"model.{key}": value for key, value in {"ffn": "moe", **options}.items()}


def sets(options):
    return [word for key, value in keys(options).items() for word in ("--set", f"{key}={json.dumps(value)}")]


def mixture(w, x, options):
    """Every expert runs on every token, and a mask keeps the chosen ones. Also gives each expert's load."""

    def expert(own):
        return hidden_units(own, x, options.get("expert_ffn", "swiglu")) @ own["out"].T

    scores = (x @ w["router"].T).sigmoid()
    chosen = (scores + w["balance"]).argsort(dim=-1, descending=True, stable=True)[..., : options["active_experts"]]
    mask = torch.zeros_like(scores).scatter(-1, chosen, 1)
    gates = scores * mask / (scores * mask).sum(-1, keepdim=True)
    y = sum(expert(under(w, f"shared.{i}.")) for i in range(options.get("shared_experts", 0)))
    for i in range(options["experts"]):
        y = y + gates[..., i, None] * expert({name: stack[i] for name, stack in under(w, "experts.").items()})
    return y, mask.sum((0, 1))


def loss_and_loads(weights, windows, options):
    windows, loads = torch.tensor(windows), []
    h = weights["embedding"][windows[:, :-1]]
    for block in range(2):
        w = under(weights, f"block.{block}.attention.")
        h = h + attend(w, norm(h, w["gain"]), {}, lambda values: values)
        w = under(weights, f"block.{block}.ffn.")
        y, load = mixture(w, norm(h, w["gain"]), options)
        h = h + y
        loads.append(load)
    logits = norm(h, weights["final.gain"]) @ weights["embedding"].T
    return cross_entropy(logits.flatten(0, 1), windows[:, 1:].flatten()), loads


@pytest.mark.parametrize(("kind", "micro_batches"), [("swiglu", 1), ("relu", 2), ("relu2", 4)])
def test_loss_gradients_and_balance_follow_the_formulas(take_steps, kind, micro_batches):
    options = MIXTURES[kind]
    settings = {**keys(options), "train.accumulate": micro_batches}
    step, weights = fourth_step(take_steps, settings)
    loss, loads = loss_and_loads(weights, step["windows"], options)
    assert_agrees(step, {name: w for name, w in weights.items() if not name.endswith("balance")}, loss)
    after = take_steps(settings, 4)[2]
    for block, load in enumerate(loads):
        name = f"block.{block}.ffn.balance"
        assert weights[name].any()
        assert torch.allclose(after[name] - weights[name], 1e-3 * (load.mean() - load).sign().float(), atol=1e-8)


def test_an_even_load_leaves_the_balance_alone(take_steps):
    end = take_steps({**keys({"experts": 7, "active_experts": 7}), "train.batch": 3, "train.accumulate": 3}, 2)[2]
    assert not end["block.0.ffn.balance"].any()


def test_with_one_active_expert_the_router_keeps_its_weights(take_steps):
    options = {"experts": 3, "active_experts": 1}
    (step,), start, end = take_steps(keys(options), 1)
    assert step["loss"] == pytest.approx(loss_and_loads(start, step["windows"], options)[0].item(), abs=1e-5)
    assert torch.equal(start["block.0.ffn.router"], end["block.0.ffn.router"])


def test_muon_orthogonalises_each_matrix_of_each_expert_apart(take_steps):
    settings = {**keys(MIXTURES["swiglu"]), "train.warmup": 1, "train.lr": 0.01, "train.clip": 1000}
    (step,), start, end = take_steps(settings, 1)
    for name, shape in (("block.1.ffn.experts.in", (10, 8, 64)), ("block.1.ffn.experts.out", (5, 64, 8))):
        x = (1 - 0.95**2) * torch.tensor(step["gradients"][name], dtype=torch.double).view(shape)
        x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-7)
        for _ in range(5):
            a = x @ x.mT
            x = 3.4445 * x + (-4.7750 * a + 2.0315 * a @ a) @ x
        expected = -0.01 * (0.2 * 64**0.5 * x + 0.1 * start[name].view(shape))
        assert ((end[name] - start[name]).view(shape) - expected).norm() < 1e-3 * expected.norm(), name


@pytest.mark.parametrize("kind", ["swiglu", "relu"])
def test_it_is_causal_generates_with_a_cache_and_resumes(memgrid, kind):
    lines = memgrid("plugins", "check", "transformer", *sets(MIXTURES[kind])).stdout.splitlines()
    passed = {line[:22].strip() for line in lines if line[22:].startswith("ok")}
    assert passed >= {"sites", "causality", "gradients", "cached generation", "saving and loading"}


@pytest.fixture
def file(tiny_data, tmp_path):
    path = tmp_path / "model.toml"
    path.write_text(f'data.path = "{tiny_data}"\nbudget = {{ plugin = "steps", steps = 1 }}\nmodel.context = 32\n')
    return path


def test_random_shapes_are_charged_the_router_and_the_experts_in_use(memgrid, file):
    rng = random.Random(0)
    for _ in range(8):
        c, e, s, kind = 64 * rng.randint(1, 3), rng.randint(1, 40), rng.randint(0, 2), rng.choice(["swiglu", "relu2"])
        k, f = rng.randint(1, e), 8 * rng.randint(1, 9)
        width = rng.choice([{"expert_hidden": f}, {"hidden": (k + s) * f - 7}])
        options = {"width": c, "blocks": 2, "experts": e, "active_experts": k, "shared_experts": s, "expert_ffn": kind}
        (run,) = json.loads(memgrid("plan", file, "--json", *sets(options | width)).stdout)
        expert = (3 if kind == "swiglu" else 2) * c * f
        assert run["flops_per_step"] == 6 * 16 * 32 * (2 * (4 * c * c + 64 * c + e * c + (k + s) * expert) + c * 384)
        assert run["feed_forward_parameters"] == 2 * (e * c + (e + s) * expert)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, 'model.ffn: "moe" needs model.experts'),
        ({"experts": 4}, "model.active_experts (left at its default, 0): must be from 1 to the 4"),
        ({"experts": 4, "active_experts": 5}, "model.active_experts: must be from 1 to the 4"),
        ({"experts": 4, "active_experts": 2, "hidden": 64, "expert_hidden": 8}, "model.expert_hidden: cannot be set"),
        ({"ffn": "swiglu", "experts": 4}, 'model.experts: applies only where model.ffn is "moe"'),
        ({"ffn": "relu", "shared_experts": 1}, "model.shared_experts: applies only"),
        ({"ffn": "relu", "expert_ffn": "relu"}, "model.expert_ffn: applies only"),
    ],
)
def test_contradictory_keys_are_refused(memgrid, file, options, message):
    assert message in memgrid("plan", file, *sets(options), code=1).stderr


def test_the_report_shows_the_load_and_the_model_opens(memgrid, file):
    words = [file, *sets({"width": 64, "blocks": 2, **MIXTURES["swiglu"]})]
    text = memgrid("run", *words, "--device", "cpu", cwd=file.parent).stdout
    report = json.loads(memgrid("report", *words, "--format", "json", cwd=file.parent).stdout)
    run = report["runs"][0]["id"]
    logged = json.loads((file.parent / "results/runs" / run / "result.json").read_text())["logged"]
    assert [row["name"] for row in report["logged"]] == ["model.load.0", "model.load.1"]
    for row in report["logged"]:
        load = logged[row["name"]]
        assert len(load) == 5 and min(load) < 1 < max(load)
        assert [row["least"], row["mean"], row["greatest"]] == pytest.approx([min(load), 1, max(load)])
        assert any(row["name"] in line and f"{max(load):.4g}" in line for line in text.splitlines())

    def ask(command, *flags, code=0):
        return memgrid(command, run, *flags, "--device", "cpu", "--json", cwd=file.parent, code=code)

    score = json.loads(ask("eval").stdout)
    assert score["nats_per_token"] == pytest.approx(score["recorded"]["nats_per_token"], abs=1e-5)
    ask("trace", "--prompt", "ab cd ef", "--subject", "cd", "--answer", " gh")
    assert "the site FeedForwardHidden{0}" in ask("inspect", code=1).stderr


@pytest.mark.parametrize("name", ["allocation", "allocation-small"])
def test_the_allocation_experiments_hold_parameters_and_flops_equal(memgrid, root, tiny_data, name):
    words = ["--set", f"data.path={tiny_data}", "--set", "data.max_passes=1e6", "--only", "seed=1"]
    runs = json.loads(memgrid("plan", root / f"experiments/{name}.toml", *words, "--json").stdout)
    assert len(runs) >= 5
    for column, tolerance in (("parameters", 0.002), ("flops_per_step", 0.03)):
        assert [run[column] for run in runs] == pytest.approx(len(runs) * [runs[0][column]], rel=tolerance)
