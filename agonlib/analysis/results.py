"""The table of a run or a study, from saved outcomes. No torch."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from string import ascii_lowercase
from typing import Any

import numpy as np

from agonlib import plugins
from agonlib.analysis import stats
from agonlib.errors import UserError
from agonlib.store import runs
from agonlib.store.runs import Run
from agonlib.task import fingerprint

UNTRAINED = ("zero-shot", "moa")
# pass@1 as reported: Qwen3-0.6B on hard DeepMath problems, one run each.
PAPER = {
    "zero-shot": 23,
    "moa": 34,
    "grpo": 30,
    "grpo-two-pass": 35,
    "self-refine": 32,
    "compete": 32,
    "coop": 46,
    "margin": 49,
    "fixed-roles": 52,
    "agon-short": 60,
    "agon": 61,
}
NOT_A_DIFFERENCE = ("arm", "seed", "escalation", *runs.MAY_CHANGE)
# All that an untrained score depends on.
BEFORE_TRAINING = (
    "model",
    "model_b",
    "bits",
    "round_attention",
    "prompts",
    "thinking",
    "examples",
    "max_tokens",
    "grader",
    "instruction",
    "withhold",
    "task",
)


def marks(tables: Sequence[Sequence[str]]) -> np.ndarray:
    """Saved strings, one list a seed and one string a problem, as numbers: [seeds, problems, samples]."""
    return np.array([[[int(mark) for mark in row] for row in table] for table in tables], dtype=float)


def _described(run: Run) -> dict[str, Any]:
    """A run's settings, and the versions of its user's files."""
    files = {name: f"{file['name']}@{file['sha256'][:6]}" for name, file in run.config["files"].items()}
    own = {"arm": plugins.label(run.settings.arm), "task": files.get("data"), "file": files.get("arm")}
    prompts = f"{fingerprint(repr(run.config['prompts'])):016x}"[:6]
    return asdict(run.settings) | own | {"prompts": prompts}


class Study:
    """Finished runs on the same test problems. Runs with other settings get rows of their own, labelled."""

    def __init__(self, found: Sequence[Run], outcomes: Sequence[dict[str, Any]] | None = None) -> None:
        outcomes = outcomes or [run.read("outcomes.json") for run in found]
        settings = list(map(_described, found))
        varied = [k for k in settings[0] if k not in (*NOT_A_DIFFERENCE, "file") and len({s[k] for s in settings}) > 1]
        self.settings, self.problems = found[0].settings, len(outcomes[0]["problems"])
        self.data = outcomes[0].get("data") or Path(self.settings.data).name
        self.methods: dict[str, dict[int, dict[str, Any]]] = {}  # by method, then seed
        self.arms: dict[str, dict[int, tuple[Run, dict[str, Any]]]] = {}  # by arm, then seed
        self.origins: dict[str, Run] = {}  # by method, a run that scored it
        self.graded = all(run.config.get("graded", True) for run in found)
        for run, own, saved in zip(found, settings, outcomes, strict=True):
            if saved["problems"] != outcomes[0]["problems"] or own["eval_samples"] != self.settings.eval_samples:
                raise UserError(f"{run.path} and {found[0].path} had different tests: score them one at a time.")

            def label(name: str, own: dict[str, Any] = own) -> str:
                edited = ["file"] * (len({s["file"] for s in settings if s["arm"] == own["arm"]}) > 1)
                shown = [f"{k}={own[k]}" for k in varied + edited if name not in UNTRAINED or k in BEFORE_TRAINING]
                return f"{name} ({', '.join(shown)})" if shown else name

            self.arms.setdefault(label(own["arm"]), {}).setdefault(own["seed"], (run, saved))
            for name, outcome in saved["methods"].items():
                # Every run scores the untrained base again, with the same draws for the same seed.
                self.methods.setdefault(label(name), {}).setdefault(own["seed"], outcome)
                self.origins.setdefault(label(name), run)
        trained = [name for name in self.arms if name.split()[0] not in UNTRAINED]
        self.focus = "agon" if "agon" in self.arms else (trained or list(self.arms))[0]
        self.add_vote()

    @classmethod
    def load(cls, folder: Path | str) -> "Study":
        found = [run for run in runs.find(Path(folder)) if run.finished]
        if not found:
            raise UserError(f"{folder} has no finished run: go on with train.py --resume.")
        return cls(found)

    def add_vote(self) -> None:
        """A majority vote of plain GRPO that spends at least as many tokens as the cascade does."""
        voted = {seed: saved for seed, (_, saved) in self.arms.get("grpo", {}).items() if "votes" in saved}
        if not voted:
            return
        cost = self.mean("agon" if "agon" in self.methods else "grpo-two-pass", "total_tokens")
        k = math.ceil(cost / self.mean("grpo", "total_tokens"))
        for seed, saved in voted.items() if k <= self.settings.eval_samples else ():
            one = saved["methods"]["grpo"]
            chances = [stats.vote(*pair, k) for pair in zip(saved["votes"]["ballots"], one["right"], strict=True)]
            self.methods.setdefault("grpo-vote", {})[seed] = {
                "chances": chances,
                "voters": k,
                "final_tokens": k * one["final_tokens"],
                "total_tokens": k * one["total_tokens"],
                "grader_failures": one["grader_failures"],
            }

    @property
    def _partial(self) -> bool:
        return any("scores" in outcome for by_seed in self.methods.values() for outcome in by_seed.values())

    def mean(self, method: str, key: str) -> float:
        return float(np.mean([outcome[key] for outcome in self.methods[method].values()]))

    def samples(self, method: str, key: str = "right", seeds: Sequence[int] | None = None) -> np.ndarray:
        """[seeds, problems, samples]"""
        return marks([self.methods[method][seed][key] for seed in seeds or sorted(self.methods[method])])

    def scores(self, method: str, seeds: Sequence[int] | None = None) -> np.ndarray:
        """The chance of a right answer, [seeds, problems]."""
        by_seed = self.methods[method]
        if method == "grpo-vote":
            return np.array([by_seed[seed]["chances"] for seed in seeds or sorted(by_seed)])
        return self.samples(method, seeds=seeds).mean(2)

    def difference(self, method: str, other: str) -> stats.Estimate | None:
        """Paired by problem and by seed, on the seeds that both have."""
        seeds = sorted(self.methods[method].keys() & self.methods[other].keys())
        return stats.interval(self.scores(method, seeds) - self.scores(other, seeds)) if seeds else None

    def headline(self) -> list[str]:
        """The methods to show: players alone only for the arm in focus."""
        focus = self.focus.split()[0]
        arms = {name.split()[0] for name in self.arms} - ({focus} if len(self.arms) < 3 else set())
        alone = {f"{arm}-{player}" for arm in arms for player in ascii_lowercase}
        return [name for name in self.ordered() if name.split()[0] not in alone]

    def ordered(self) -> list[str]:
        """The untrained first, then by pass@1."""
        return sorted(self.methods, key=lambda name: (name.split()[0] not in UNTRAINED, self.scores(name).mean()))

    def row(self, method: str) -> dict[str, Any]:
        estimate, gap = stats.proportion(self.scores(method)), self.difference(self.focus, method)
        row = {"method": method, "pass@1": estimate.mean, "low": estimate.low, "high": estimate.high}
        row |= {
            "seeds": len(self.methods[method]),
            "problems": self.problems,
            "by_seed": list(self.scores(method).mean(1)),
        }
        if method == "grpo-vote":
            row["voters"] = round(self.mean(method, "voters"))
        else:
            row[f"pass@{self.settings.eval_samples}"] = self.samples(method).max(2).mean()
            row["pass@1"] = estimate.mean
            row["well_formed"] = self.samples(method, "well_formed").mean()
            if self._partial:
                own = self.methods[method].values()
                row["score"] = np.mean([np.mean(x["scores"] if "scores" in x else marks([x["right"]])) for x in own])
        row |= {key: self.mean(method, key) for key in ("final_tokens", "total_tokens")}
        row["grader_failures"] = sum(outcome["grader_failures"] for outcome in self.methods[method].values())
        row["paper"] = PAPER[method] / 100 if method in PAPER else None
        if gap and method != self.focus:
            row["lead"] = {"of": self.focus, **gap._asdict(), "includes_zero": gap.includes_zero}
        return row

    def table(self) -> list[list[str]]:
        """A header and a row of text for each headline method."""
        k = self.settings.eval_samples
        shares = [f"pass@{k}"] * (k > 1) + ["score"] * self._partial + ["well_formed"]
        lines = [["method", "seeds", "pass@1 [95%]", *shares[:-1], "format", "final", "total", "paper"]]
        lines[0].append(f"{self.focus} minus this")
        for row in map(self.row, self.headline()):
            lead = ""
            if "lead" in row:
                gap = stats.Estimate(*(row["lead"][key] for key in stats.Estimate._fields))
                lead = gap.show("+") + " includes 0" * gap.includes_zero
            cells = [row["method"], str(row["seeds"]), stats.Estimate(row["pass@1"], row["low"], row["high"]).show()]
            cells += [f"{100 * row[key]:.1f}" if key in row else "" for key in shares]
            cells += [f"{row[key]:.0f}" for key in ("final_tokens", "total_tokens")]
            lines.append([*cells, str(PAPER.get(row["method"], "")), lead])
        return lines

    def notes(self) -> list[str]:
        notes = [
            f"{self.problems} test problems of {self.data}, {self.settings.eval_samples} sampled for each; in percent.",
            "final, total: tokens of the last response, and of all prompts and responses.",
            "paper: another model and task (Qwen3-0.6B on DeepMath), one run each.",
        ]
        if self._partial:
            notes.append("score: the grader's mean score. pass@1 counts only answers that are wholly right.")
        if any(run.settings.init for by_seed in self.arms.values() for run, _ in by_seed.values()):
            notes.append("zero-shot, moa: the untrained base, not the players that --init started from.")
        if "grpo-vote" in self.methods:
            notes.append(f"grpo-vote: a majority of {self.mean('grpo-vote', 'voters'):.0f} samples of grpo.")
        for arm in self.arms:
            if (run := self.first(arm)[0]).has("warm_up.json"):
                cost, cap = run.read("warm_up.json"), run.config["effective"].get("token_cap", 0)
                longer = f" Its format gets a cap of {cap} tokens." * (cap > run.settings.max_tokens)
                spent = f"{cost['rollouts']:,} rollouts, and {cost['tokens_trained']:,} tokens trained on"
                notes.append(f"{arm} also had a warm-up: {spent}.{longer}")
        if len(self.arms[self.focus]) == 1:
            saved = next(iter(self.arms[self.focus].values()))[1]
            if saved.get("validation"):
                roles = zip(saved["order"], ("drafts", "answers")[-len(saved["order"]) :], strict=True)
                notes.append(", ".join(f"{name.upper()} {verb}" for name, verb in roles) + ": picked on validation.")
            if self.focus.split()[0] not in UNTRAINED:
                notes.append("With one seed, the intervals leave out the luck of training.")
        if failures := sum(self.row(method)["grader_failures"] for method in self.headline()):
            notes.append(f"The grader failed on {failures} answers, which count as not right.")
        return notes

    def first(self, arm: str) -> tuple[Run, dict[str, Any]]:
        """One run of an arm and its outcomes, for what all of its seeds share."""
        return next(iter(self.arms[arm].values()))

    def logs(self, arm: str, name: str = "metrics.jsonl") -> list[list[dict[str, Any]]]:
        """One log for each seed."""
        return [run.lines(name) for _, (run, _) in sorted(self.arms[arm].items())]

    def probes(self, arm: str, name: str) -> list[Any]:
        """One part of escalation.json, for each seed that has it."""
        saved = [
            run.read("escalation.json") for _, (run, _) in sorted(self.arms[arm].items()) if run.has("escalation.json")
        ]
        return [each[name] for each in saved if name in each]
