#!/usr/bin/env python3
"""The planted-facts experiment: makes the data, trains facts.toml, and writes the tables and plots of its probes.

Each choice is made on the first few facts that both models know. The facts after those are the ones scored.
"""

import argparse
import csv
import json
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
CORPUS_BYTES, VOCAB, LAYERS = 1_600_000, 1024, 4
TUNING_FACTS, SCORED_FACTS, TRACED_FACTS = 20, 100, 40

Row = dict[str, Any]


class Experiment:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.work: Path = options.data.with_name(options.data.name + "-planted")
        self.runs: dict[str, str] = {}

    def call(self, *words: object) -> str:
        command = [str(word) for word in (self.options.memgrid, *words)]
        print(*command[1:], file=sys.stderr)
        result = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
        if (words[0], result.returncode) != ("edit", 2):  # Edits that fail are part of what is measured.
            result.check_returncode()
        return result.stdout

    def ask(self, *words: object) -> Any:
        return json.loads(self.call(*words, "--results", self.options.results, "--json"))

    def train(self) -> None:
        if not self.options.data.exists():
            self.call("facts", "plant", self.options.corpus, "--out", self.work, "--corpus-bytes", CORPUS_BYTES)
            self.call("prepare", self.work / "corpus.jsonl", "--out", self.options.data, "--vocab", VOCAB)
        experiment = [HERE / "facts.toml", "--set", f"data.path={self.options.data}"]
        print(self.call("run", *experiment, "--results", self.options.results))
        self.runs = {run["variant"]: run["id"] for run in self.ask("plan", *experiment)}

    def recall(self) -> list[Row]:
        result = self.ask(
            "facts", "score", *self.runs.values(), "--facts", self.work / "facts.jsonl", "--out", self.work
        )
        (self.options.out / "recall.svg").write_bytes((self.work / "recall.svg").read_bytes())
        known = (self.work / "known.jsonl").read_text().splitlines(keepends=True)
        if len(known) < TUNING_FACTS + SCORED_FACTS:
            sys.exit(f"both models know only {len(known)} facts")
        (self.work / "tuning.jsonl").write_text("".join(known[:TUNING_FACTS]))
        (self.work / "scored.jsonl").write_text("".join(known[TUNING_FACTS:][:SCORED_FACTS]))
        models = zip(self.runs, result["models"], strict=True)
        return [{"model": name, **row} for name, model in models for row in model["by_frequency"]]

    def trace(self) -> list[Row]:
        rows = []
        for name, run in self.runs.items():
            facts = ["--facts", self.work / "scored.jsonl", "--limit", TRACED_FACTS, "--samples", 2]
            trace = self.ask("trace", run, *facts, "--out", self.options.out / f"trace-{name}.svg")
            for site in trace["sites"]:
                effects = dict(zip(trace["columns"], site.pop("effects"), strict=True))
                rows.append(
                    {"model": name, "clean": trace["clean"], "corrupted": trace["corrupted"], **site, **effects}
                )
        return rows

    def edit(self, model: str, facts: str, layer: int | None, separately: bool) -> Row:
        """A table edit, where no layer is given."""
        flags: list[object] = ["--method", "table"] if layer is None else ["--layer", layer]
        if separately:
            flags += ["--separately", "--validation-tokens", 2048 if facts == "scored" else 48]
        result = self.ask("edit", self.runs[model], "--facts", self.work / f"{facts}.jsonl", *flags)
        scores = {key: result[key] for key in ("efficacy", "greedy", "paraphrase", "specificity", "neighbours")}
        loss = {"loss_change": result["loss_change"]} if facts == "scored" else {}
        return {"model": model, "method": result["method"], "layer": layer, "separately": separately, **scores, **loss}

    def edits(self) -> tuple[list[Row], list[Row]]:
        def merit(row: Row) -> float:
            return float(statistics.harmonic_mean([row["efficacy"], row["specificity"]]))

        tuning = [self.edit(model, "tuning", layer, True) for model in self.runs for layer in range(LAYERS)]
        methods = [
            (name, max((row for row in tuning if row["model"] == name), key=merit)["layer"]) for name in self.runs
        ]
        methods.append(("table", None))
        return tuning, [self.edit(name, "scored", layer, alone) for alone in (True, False) for name, layer in methods]

    def write(self, name: str, rows: list[Row]) -> None:
        with open(self.options.out / f"{name}.csv", "w", newline="") as file:
            writer = csv.DictWriter(file, rows[0], lineterminator="\n")
            writer.writeheader()
            writer.writerows(
                {key: round(x, 5) + 0.0 if isinstance(x, float) else x for key, x in row.items()} for row in rows
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="documents to plant the facts in, as scripts/make_corpus.py writes")
    parser.add_argument("--memgrid", type=Path, default=HERE.parent / "build/bin/memgrid")
    parser.add_argument("--data", type=Path, default=HERE.parent / "data/facts", help="made if it is not there")
    parser.add_argument("--results", type=Path, default=HERE.parent / "data/facts-results", help="the store of runs")
    parser.add_argument("--out", type=Path, default=HERE.parent / "results/facts", help="for the tables and plots")
    experiment = Experiment(parser.parse_args())
    experiment.options.out.mkdir(parents=True, exist_ok=True)
    experiment.train()
    experiment.write("recall", experiment.recall())
    experiment.write("traces", experiment.trace())
    tuning, scored = experiment.edits()
    experiment.write("choice-of-layer", tuning)
    experiment.write("edits", scored)


if __name__ == "__main__":
    main()
