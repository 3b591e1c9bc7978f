#!/usr/bin/env python3
"""Holds a tuned sweep against its full grid, wsd against cosine, and budgets on a trunk against the same runs alone.

A sweep's FLOPs are those that its runs trained, without the steps that they took from a trunk.
"""

import argparse
import csv
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
RATE, BUDGET = "train.lr", "budget.flops"

Row = dict[str, Any]


class Sweep:
    """One experiment in one store, trained as it is made."""

    def __init__(self, options: argparse.Namespace, name: str, store: str, *settings: str) -> None:
        changes = [word for setting in (*options.set, *settings) for word in ("--set", setting)]
        self.program: Path = options.memgrid
        self.words = [HERE / f"{name}.toml", "--results", options.results / store, *changes]
        print(self.call("run", "--device", options.device, "--jobs", options.jobs, "--threads", 1))
        folders = [Path(run["folder"]) for run in json.loads(self.call("status", "--json"))]
        self.results: list[Row] = [json.loads((folder / "result.json").read_text()) for folder in folders]

    def call(self, command: str, *flags: object) -> str:
        words = [str(word) for word in (self.program, command, *self.words, *flags)]
        print(*words[1:], file=sys.stderr)
        return subprocess.run(words, stdout=subprocess.PIPE, text=True, check=True).stdout

    def rows(self, *flags: object) -> list[Row]:
        rows: list[Row] = json.loads(self.call("report", "--json", *flags))["rows"]
        return rows

    def cost(self, name: str) -> Row:
        trained = sum(run["flops"] * (1 - run["branched_at"] / run["steps"]) for run in self.results)
        alone = sum(run["flops"] for run in self.results)
        return {"sweep": name, "runs": len(self.results), "flops_trained": trained, "flops_if_each_ran_alone": alone}


def hold_against_grid(tuned: list[Row], best: list[Row]) -> list[Row]:
    """The winner's runs are runs of the grid too, so `behind_best` is paired by seed."""
    best_at = {(row["variant"], row[BUDGET]): row for row in best}
    rows = []
    for row in tuned:
        other = best_at[row["variant"], row[BUDGET]]
        rows.append(
            {key: row[key] for key in ("variant", BUDGET, RATE, "score", "difference", "verdict")}
            | {f"grid_{key}": other[key] for key in (RATE, "score", "sd", "difference", "verdict")}
            | {"behind_best": row["score"] - other["score"]}
        )
    return rows


def compare_schedules(sweep: Sweep) -> list[Row]:
    columns = ("variant", BUDGET, RATE, "score", "difference", "difference_low", "difference_high", "verdict")
    return [
        {key: row[key] for key in columns}
        for memory in ("none", "table")
        for row in sweep.rows("--baseline", f"{memory}-cosine")
        if row["variant"].startswith(memory)
    ]


def compare_scores(shared: Sweep, alone: Sweep) -> list[Row]:
    """The scores are text, so that they keep every digit."""
    return [
        {key: one[key] for key in ("id", "steps", "branched_at")}
        | {"score": repr(one["nats_per_byte"]), "score_alone": repr(other["nats_per_byte"])}
        for one, other in zip(shared.results, alone.results, strict=True)
    ]


def write(file: Path, rows: list[Row]) -> None:
    with open(file, "w", newline="") as stream:
        writer = csv.DictWriter(stream, rows[0], lineterminator="\n")
        writer.writeheader()
        writer.writerows({key: f"{x:.6g}" if isinstance(x, float) else x for key, x in row.items()} for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memgrid", type=Path, default=HERE.parent / "build/bin/memgrid")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="as for memgrid run")
    parser.add_argument("--results", type=Path, default=HERE.parent / "data/adaptive-results", help="for the stores")
    parser.add_argument("--out", type=Path, default=HERE.parent / "results/adaptive-tiny", help="for the tables")
    options = parser.parse_args()

    # The tuned sweep goes first, so that it finds no trunk of the others.
    tuned = Sweep(options, "adaptive-tiny", "study")
    tuned.call("report", "--out", options.out)
    grid = Sweep(options, "adaptive-tiny-grid", "study")
    write(options.out / "against-grid.csv", hold_against_grid(tuned.rows(), grid.rows("--best-over", RATE)))
    write(
        options.out / "grid.csv", [{k: row[k] for k in ("variant", BUDGET, RATE, "score", "sd")} for row in grid.rows()]
    )
    write(options.out / "schedules.csv", compare_schedules(Sweep(options, "schedules-tiny", "study")))
    shared = Sweep(options, "trunk-tiny", "shared")
    alone = Sweep(options, "trunk-tiny", "alone", "trunks=none")
    write(options.out / "trunk.csv", compare_scores(shared, alone))
    write(options.out / "flops.csv", [tuned.cost("tuned"), grid.cost("grid"), shared.cost("five budgets")])


if __name__ == "__main__":
    main()
