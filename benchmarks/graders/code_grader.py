"""Grade programs that contest judges accepted, and as a control each program on the next row's tests.

python benchmarks/graders/code_grader.py [codecontests_accepted.jsonl]
"""

import argparse
import json
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[0] = str(ROOT)

from agonlib.errors import UserError  # noqa: E402
from agonlib.graders import code as code_grader  # noqa: E402
from agonlib.task import Problem  # noqa: E402


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default = ROOT.parent / "shared/data/code/codecontests_accepted.jsonl"
    parser.add_argument("file", nargs="?", type=Path, default=default)
    path = parser.parse_args().file
    try:
        rows = [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]
        grade = code_grader.grader()
    except (OSError, UserError) as error:
        parser.exit(2, f"{error}\n")

    problems = [
        Problem(row["description"], tests=tuple(zip(row["tests"]["input"], row["tests"]["output"], strict=True)))
        for row in rows
    ]
    programs = [row["solutions"]["solution"][0] for row in rows]
    verdicts = list(map(grade, problems, programs))
    reasons = list(map(code_grader.unjudgeable, problems))
    print(f"Accepted programs that pass: {verdicts.count(True)} of {len(rows)}")
    for row, problem, program, verdict, reason in zip(rows, problems, programs, verdicts, reasons, strict=True):
        if not verdict:
            why = "the runner failed" if verdict is None else code_grader.failure(problem, program)
            print(f"  {row['name']}: {why}" + (f"; the problem {reason}" if reason else ""))

    kept = [verdict for verdict, reason in zip(verdicts, reasons, strict=True) if reason is None]
    print(f"On the problems kept for training: {kept.count(True)} of {len(kept)}")
    control = list(map(grade, problems[1:] + problems[:1], programs))
    print(f"Control, programs that pass the next row's tests: {control.count(True)} of {len(rows)}")


if __name__ == "__main__":
    main()
