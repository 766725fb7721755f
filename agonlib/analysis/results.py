"""The table of a run or a study, from saved outcomes. No torch."""

import math
import re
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
NOT_A_DIFFERENCE = ("escalation", "problems_before", "judge", *runs.MAY_CHANGE)
_NUMBER = re.compile(r"\d*\.?\d+(?:e[-+]?\d+)?")
# The measures that lie between 0 and 1. The others are rewards.
SHARES = ("pass@1", "score", "format")
SUM = "sum of rewards"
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
    "system_prompt",
    "withhold",
    "task",
    "data",
)


def marks(tables: Sequence[Sequence[str]]) -> np.ndarray:
    """Saved strings, one list a seed and one string a problem, as numbers: [seeds, problems, samples]."""
    return np.array([[[int(mark) for mark in row] for row in table] for table in tables], dtype=float)


def _by_problem(outcome: dict[str, Any], measure: str) -> Any:
    if measure not in SHARES:
        return outcome["rewards"][measure.removeprefix("reward ")]
    if measure == "score" and "scores" in outcome:  # without partial scores, the marks are the scores
        return outcome["scores"]
    if "chances" in outcome:  # a vote
        return outcome["chances"]
    return marks([outcome["well_formed" if measure == "format" else "right"]])[0].mean(1)


def _described(run: Run) -> dict[str, Any]:
    """The settings that shape a run's result, and the versions of its user's files. Data counts by its content."""
    config, settings = run.config, run.settings
    files = {
        name: f"{file['name']}@{(file.get('code') or file['sha256'] or '')[:6]}"
        for name, file in config["files"].items()
    }
    return {name: value for name, value in asdict(settings).items() if name not in NOT_A_DIFFERENCE} | {
        "arm": plugins.label(settings.arm),
        "task": files.get("data") or files.get("judge"),
        "file": files.get("arm"),
        "prompts": f"{fingerprint(repr(config['prompts'])):016x}"[:6],
        "data": config["problems"]["digest"],
    }


def _differences(found: Sequence[Run]) -> list[dict[str, Any]]:
    """For each run, the settings that tell it from the others, besides its arm and its seed."""
    described = list(map(_described, found))
    files: dict[str, str] = {}  # the same problems may have moved, and keep the first of their names
    for run, own in zip(found, described, strict=True):
        own["data"] = files.setdefault(own["data"], f"{Path(run.settings.data).name}@{own['data'][:6]}")

    def differs(name: str, own: dict[str, Any]) -> bool:
        rivals = [other for other in described if name != "file" or other["arm"] == own["arm"]]
        return name not in ("arm", "seed") and any(other[name] != own[name] for other in rivals)

    return [{name: value for name, value in own.items() if differs(name, own)} for own in described]


def _label(method: str, differences: dict[str, Any]) -> str:
    shown = [
        f"{name}={value:g}" if name == "bonus" else f"{name}={value}"
        for name, value in differences.items()
        if (method not in UNTRAINED or name in BEFORE_TRAINING) and (name, value) != ("bonus", None)
    ]
    return f"{method} ({', '.join(shown)})" if shown else method


def _numbers(estimate: stats.Estimate) -> dict[str, float | None]:
    return {name: x if math.isfinite(x) else None for name, x in estimate._asdict().items()}  # JSON has no infinity


class Study:
    """Finished runs on the same test problems. Runs with other settings get rows of their own, labelled."""

    def __init__(
        self, found: Sequence[Run], outcomes: Sequence[dict[str, Any]] | None = None, against: str | None = None
    ) -> None:
        outcomes = outcomes or [run.read("outcomes.json") for run in found]
        self.settings, self.problems = found[0].settings, len(outcomes[0]["problems"])
        self.data = outcomes[0].get("data") or Path(self.settings.data).name
        self.is_sweep = any(own.keys() & {"lr", "bonus"} for own in _differences(found))
        self.graded = True
        self.methods: dict[str, dict[int, dict[str, Any]]] = {}  # by method, then seed
        self.arms: dict[str, dict[int, tuple[Run, dict[str, Any]]]] = {}  # by arm, then seed
        self.origins: dict[str, Run] = {}  # by method, a run that scored it
        self.repeats: list[tuple[Run, Run]] = []  # a run that is left out, and the one that it repeats
        for run, differences, saved in zip(found, _differences(found), outcomes, strict=True):
            settings = run.settings
            if saved["problems"] != outcomes[0]["problems"] or settings.eval_samples != self.settings.eval_samples:
                raise UserError(f"{run.path} and {found[0].path} had different tests: score them one at a time.")
            self.graded &= saved.get("graded", run.config.get("graded", True))
            by_seed = self.arms.setdefault(_label(plugins.label(settings.arm), differences), {})
            if settings.seed in by_seed:
                self.repeats.append((run, by_seed[settings.seed][0]))
                continue
            by_seed[settings.seed] = run, saved
            for name, outcome in saved["methods"].items():
                # Every run scores the untrained base again, with the same draws for the same seed.
                self.methods.setdefault(_label(name, differences), {}).setdefault(settings.seed, outcome)
                self.origins.setdefault(_label(name, differences), run)
        trained = [name for name in self.arms if name.split()[0] not in UNTRAINED]
        self.focus = next((name for name in self.arms if name.split()[0] == "agon"), (trained or list(self.arms))[0])
        self.measures = self._measures()
        self.measure = self.measures[0]  # what the methods are ranked and compared by
        if self.measures == ["pass@1"]:  # a vote has a chance of being right, and nothing else
            self.add_vote()
        self.against = self._row_named(against) if against else self.focus  # the others are compared with this row
        self.focus = self.against if self.against in self.arms else self.focus
        self.focus_first = list(dict.fromkeys((self.focus, *self.arms)))  # all the arms
        papers = {run.settings.arm for run in found} & PAPER.keys()
        self.beside_the_paper = self.graded and (len(papers) > 1 or bool(papers and self.settings.preset == "paper"))

    def _row_named(self, wanted: str) -> str:
        """By its whole name, or by some of its words. A number may be spelled in any way."""

        def parts(name: str) -> set[object]:
            pairs = (word.partition("=") for word in re.findall(r"[^\s(),]+", name))
            return {(key, float(value) if _NUMBER.fullmatch(value) else value) for key, _, value in pairs}

        for names in ([wanted] if wanted in self.methods else [], self.arms, self.methods):
            if len(fitting := [name for name in names if parts(wanted) <= parts(name)]) == 1:
                return fitting[0]
        cure = f"give eval.py one of {', '.join(map(repr, self.headline()))}"
        raise UserError(f"--against {wanted!r} does not name one row of the table: {cure}.")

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
            self.origins["grpo-vote"] = self.origins["grpo"]
            self.methods.setdefault("grpo-vote", {})[seed] = {
                "chances": chances,
                "voters": k,
                "final_tokens": k * one["final_tokens"],
                "total_tokens": k * one["total_tokens"],
                "grader_failures": one["grader_failures"],
            }

    def _measures(self) -> list[str]:
        """All that has an interval, the most telling first."""
        outcomes = [outcome for by_seed in self.methods.values() for outcome in by_seed.values()]
        paid = [outcome.get("rewards", {}) for outcome in outcomes]
        rewards = [f"reward {name}" for name in paid[0] if all(name in own for own in paid)]
        if not self.graded:
            return [SUM, *rewards] if len(rewards) > 1 else rewards or ["format"]
        partial = any("scores" in outcome for outcome in outcomes)
        return ["score", "pass@1", *rewards] if partial else ["pass@1", *rewards]

    def mean(self, method: str, key: str) -> float:
        return float(np.mean([outcome[key] for outcome in self.methods[method].values()]))

    def samples(self, method: str, key: str = "right", seeds: Sequence[int] | None = None) -> np.ndarray:
        """[seeds, problems, samples]"""
        return marks([self.methods[method][seed][key] for seed in seeds or sorted(self.methods[method])])

    def scores(self, method: str, seeds: Sequence[int] | None = None, measure: str = "pass@1") -> np.ndarray:
        """[seeds, problems]: the chance of a right answer, or another of `measures`."""
        if measure == SUM:
            return np.nansum([self.scores(method, seeds, reward) for reward in self.measures[1:]], axis=0)

        outcomes = [self.methods[method][seed] for seed in seeds or sorted(self.methods[method])]
        return np.array([_by_problem(outcome, measure) for outcome in outcomes], dtype=float)

    def estimate(self, method: str, measure: str = "pass@1") -> stats.Estimate:
        scores = self.scores(method, measure=measure)
        return stats.proportion(scores) if measure in SHARES else stats.unbounded(scores)

    def difference(self, method: str, other: str, measure: str = "pass@1") -> stats.Estimate | None:
        """Paired by problem and by seed, on the seeds that both have."""
        seeds = sorted(self.methods[method].keys() & self.methods[other].keys())
        if not seeds:
            return None
        gaps = self.scores(method, seeds, measure) - self.scores(other, seeds, measure)
        return stats.interval(gaps) if measure in SHARES else stats.unbounded(gaps)

    def lead(self, method: str, measure: str) -> stats.Estimate | None:
        """How far the row that all are compared with is ahead of this one."""
        return None if method == self.against else self.difference(self.against, method, measure)

    def headline(self) -> list[str]:
        """The methods to show: players alone only for the arm in focus."""
        focus = self.focus.split()[0]
        arms = {name.split()[0] for name in self.arms} - (
            {focus} if len(self.arms) < 3 and not self.is_sweep else set()
        )
        alone = {f"{arm}-{player}" for arm in arms for player in ascii_lowercase}
        return [name for name in self.ordered() if name.split()[0] not in alone]

    def ordered(self) -> list[str]:
        """The untrained first, then from the worst to the best. A sweep keeps its order."""
        places = {name: np.nanmean(self.scores(name, measure=self.measure)) for name in self.methods}
        if self.is_sweep:
            places = dict.fromkeys(self.methods, 0)
        return sorted(places, key=lambda name: (name.split()[0] not in UNTRAINED, places[name]))

    def row(self, method: str) -> dict[str, Any]:
        """For --json."""
        row: dict[str, Any] = {"method": method, "seeds": len(self.methods[method]), "problems": self.problems}
        if self.graded:
            row["pass@1"], row["low"], row["high"] = self.estimate(method)
            row["by_seed"] = list(self.scores(method).mean(1))
            row["paper"] = PAPER[method] / 100 if method in PAPER else None
        scored = self.arms.get(method, {}).values()
        if any(run.config["arm"]["trained"] and saved["step"] != run.settings.steps for run, saved in scored):
            row["steps"] = [saved["step"] for _, saved in scored]
        if method == "grpo-vote":
            row["voters"] = round(self.mean(method, "voters"))
        else:
            row["well_formed"] = self.samples(method, "well_formed").mean()
            if self.graded and self.settings.eval_samples > 1:
                row[f"pass@{self.settings.eval_samples}"] = self.samples(method).max(2).mean()
        if "score" in self.measures:
            row["score"], row["score_low"], row["score_high"] = self.estimate(method, "score")
        if rewards := [measure for measure in self.measures if measure not in (*SHARES, SUM)]:
            row["rewards"] = {name.removeprefix("reward "): _numbers(self.estimate(method, name)) for name in rewards}
        row |= {key: self.mean(method, key) for key in ("final_tokens", "total_tokens")}
        row["grader_failures"] = sum(outcome["grader_failures"] for outcome in self.methods[method].values())
        leads = {"lead": "pass@1"} if self.graded else {"reward_lead": self.measure}
        if self.measure == "score":
            leads["score_lead"] = "score"
        for key, measure in leads.items():
            if gap := self.lead(method, measure):
                row[key] = {"of": self.against, **_numbers(gap), "includes_zero": gap.includes_zero}
        return row

    def _cells(self, method: str) -> dict[str, str]:
        """A row of the table, by heading."""
        row, k = self.row(method), self.settings.eval_samples
        cells = {"method": method, "seeds": str(row["seeds"])}
        for measure in self.measures:
            cells[f"{measure} [95%]"] = self.estimate(method, measure).show(percent=measure in SHARES)
        if self.graded and k > 1:
            cells[f"pass@{k}"] = f"{100 * row[f'pass@{k}']:.1f}" if f"pass@{k}" in row else ""
        cells["format"] = f"{100 * row['well_formed']:.1f}" if "well_formed" in row else ""
        cells["final"], cells["total"] = f"{row['final_tokens']:.0f}", f"{row['total_tokens']:.0f}"
        if self.beside_the_paper:
            cells["paper"] = str(PAPER.get(method, ""))
        gap = self.lead(method, self.measure)
        lead = gap.show("+", self.measure in SHARES) if gap else ""
        cells[f"{self.against} minus this"] = f"{lead} includes 0" if gap and gap.includes_zero else lead
        return cells

    def table(self) -> list[list[str]]:
        """A header and a row of text for each headline method."""
        rows = list(map(self._cells, self.headline()))
        return [list(rows[0]), *(list(cells.values()) for cells in rows)]

    @property
    def papers_setting(self) -> str:
        model = [] if Path(self.settings.model).name == "Qwen3-0.6B" else ["model"]
        other = " and ".join(model + ([] if self.data == "deepmath-hard" else ["task"]))
        return f"another {other} (Qwen3-0.6B on DeepMath)" if other else "this model and these problems"

    def _steps_note(self) -> str:
        scored = [(run, saved) for run, saved in self.everything if run.config["arm"]["trained"]]
        said = {run.path.name: f"step {saved['step']} of {run.settings.steps}" for run, saved in scored}
        if len(set(said.values())) > 1:
            return f"Scored at {', '.join(f'{step} in {name}' for name, step in said.items())}."
        return f"Scored at {next(iter(said.values()), 'step 0')}."

    def notes(self) -> list[str]:
        notes = [
            f"{self.problems} test problems of {self.data}, {self.settings.eval_samples} sampled for each; in percent.",
            "final, total: tokens of the last response, and of all prompts and responses.",
            self._steps_note(),
        ]
        if judge := self.first(self.focus)[1].get("judge"):
            notes.append(f"Asked and judged by the run's own task, {judge}.")
        for key, rows in (("left_out", "Rows"), ("left_out_of_validation", "Validation rows")):
            if count := max(saved.get(key, 0) for _, saved in self.everything):
                notes.append(f"{rows} of {self.data} that were trained on, and are left out: {count}.")
        for run, kept in self.repeats:
            notes.append(f"{run.path} is left out: it has the settings, the data and the seed of {kept.path}.")
        if self.beside_the_paper:
            notes.append(f"paper: as reported, one run each, for {self.papers_setting}.")
        if self.measure == "score":
            notes.append("score: the grader's mean score. pass@1 counts only answers that are wholly right.")
        if not set(self.measures) <= set(SHARES):
            notes.append("reward: a reward function's mean for the final answers, in its own units, not in percent.")
        if not self.graded:
            notes.append("These problems have no gold answers, so there is no pass@1.")
        if len(self.measures) > 1:
            notes.append(f"{self.against} minus this: in {self.measure}.")
        if any(run.settings.init for arm in self.arms for run in self.runs(arm)):
            notes.append("zero-shot, moa: the untrained base, not the players that --init started from.")
        if "grpo-vote" in self.methods:
            notes.append(f"grpo-vote: a majority of {self.mean('grpo-vote', 'voters'):.0f} samples of grpo.")
        for arm in self.arms:
            if (run := self.first(arm)[0]).has("warm_up.json"):
                cost, cap = run.read("warm_up.json"), run.config["effective"].get("token_cap", 0)
                spent = f"{cost['rollouts']:,} rollouts, and {cost['tokens_trained']:,} tokens trained on"
                longer = f" Its format gets a cap of {cap} tokens." if cap > run.settings.max_tokens else ""
                notes.append(f"{arm} also had a warm-up: {spent}.{longer}")
        if len(self.arms[self.focus]) == 1:
            _, saved = self.first(self.focus)
            if saved.get("validation"):
                roles = zip(saved["order"], ("drafts", "answers")[-len(saved["order"]) :], strict=True)
                notes.append(", ".join(f"{name.upper()} {verb}" for name, verb in roles) + ": picked on validation.")
            if self.focus.split()[0] not in UNTRAINED:
                notes.append("With one seed, the intervals leave out the luck of training.")
        if failures := sum(self.row(method)["grader_failures"] for method in self.headline()):
            notes.append(f"The grader failed on {failures} answers, which count as not right.")
        return notes

    @property
    def everything(self) -> list[tuple[Run, dict[str, Any]]]:
        """Each run with its outcomes."""
        return [pair for by_seed in self.arms.values() for pair in by_seed.values()]

    def first(self, arm: str) -> tuple[Run, dict[str, Any]]:
        """One run of an arm and its outcomes, for what all of its seeds share."""
        return next(iter(self.arms[arm].values()))

    def runs(self, arm: str) -> list[Run]:
        """In the order of their seeds."""
        return [run for _, (run, _) in sorted(self.arms[arm].items())]

    def saved(self, arm: str, name: str) -> list[Any]:
        """A JSON file of the run folder, for each seed that has it."""
        return [run.read(name) for run in self.runs(arm) if run.has(name)]

    def logs(self, arm: str, name: str = "metrics.jsonl") -> list[list[dict[str, Any]]]:
        """One log for each seed."""
        return [run.lines(name) for run in self.runs(arm)]

    def probes(self, arm: str, name: str) -> list[Any]:
        """One part of escalation.json, for each seed that has it."""
        return [each[name] for each in self.saved(arm, "escalation.json") if name in each]
