"""`eval.py --responses`: grade saved responses, with no model."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from agonlib.problems import kinds, sources
from agonlib.responses import parse
from agonlib.store import logs
from agonlib.task import Problem, Splits


def show(path: Path, grader: str, unsafe_code: bool, as_json: bool) -> None:
    pairs = sources.read_responses(str(path))
    problems = [problem for problem, _ in pairs]
    written = kinds.task_for(Splits([], [], [p for p in problems if not p.tests]), grader=grader)
    programs = kinds.task_for(Splits([], [], [p for p in problems if p.tests]), unsafe_code)
    if written.splits.test:
        print(f"note: Graded as {written.splits.why}.", file=sys.stderr)

    def judge(problem: Problem, response: str) -> float | None:
        return (programs if problem.tests else written).verdict(problem, parse(response, finished=True).answer)

    with ThreadPoolExecutor(2) as pool:
        verdicts = list(pool.map(judge, problems, [response for _, response in pairs]))
    failures = [number for number, verdict in enumerate(verdicts, 1) if verdict is None]
    if as_json:
        return print(json.dumps({"verdicts": [bool(verdict) for verdict in verdicts], "grader_failures": failures}))
    for number, verdict in enumerate(verdicts, 1):
        print(f"{number:6}  {logs.VERDICTS[None if verdict is None else bool(verdict)]}")
    print(f"{verdicts.count(True)} of {len(verdicts)} are right. The grader failed on {len(failures)}.")
