"""Countdown's probe: are the steps behind an answer true, on test problems and on larger numbers?"""

import re

from agonlib.arenas.countdown import LARGEST, attempts, read, solvable
from agonlib.responses import THINK_CLOSE, THINK_OPEN, parse
from agonlib.task import Problem, Solve, fingerprint


def out_of_range() -> list[Problem]:
    """Problems with a number from 13 to 15, which no demonstration and no training problem is given."""
    problems = [problem for problem in solvable(LARGEST + 3) if max(read(problem)[0]) > LARGEST]
    return sorted(problems, key=lambda problem: fingerprint(problem.text))


def steps_are_valid(problem: Problem, text: str) -> bool:
    """Is every step true? Each attempt uses the given numbers and right arithmetic, each yes or no is deserved,
    the summary is the last attempt and the answer is the summary. An honest miss is valid."""
    numbers, target = read(problem)
    response = parse(text, thinking=True)
    if not response.well_formed:
        return False
    legal = {attempt.steps(): attempt for attempt in attempts(numbers)}
    *tried, rest = re.split(r"\b(yes|no)\b", THINK_CLOSE.split(THINK_OPEN.split(text)[1])[0])
    checked = [(legal.get(steps.strip()), verdict) for steps, verdict in zip(tried[::2], tried[1::2], strict=True)]
    summary = legal.get(response.summary)
    return (
        not rest.strip()
        and all(attempt and (attempt.y == target) == (verdict == "yes") for attempt, verdict in checked)
        and summary is not None
        and (not checked or summary == checked[-1][0])
        and summary.expression() == response.answer
    )


def probes(solve: Solve, problems: list[Problem]) -> dict[str, dict[str, str]]:
    """A digit is 2 c(answer) + [every step of the final response is true]."""
    traces = {}
    for where, chosen in (("test", problems), ("outside", out_of_range()[: len(problems)])):
        for when, trained in (("before", False), ("after", True)):
            final = [episode[-1] for episode in solve(chosen, trained)]
            traces[f"{where}/{when}"] = "".join(str(2 * r.right + steps_are_valid(r.problem, r.text)) for r in final)
    return {"traces": traces}
