"""Our math grader beside math-verify alone, on labelled model responses and on pairs built to defeat graders.

python benchmarks/graders/math_grader.py [FOLDER]
"""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

import math_verify

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT))

from agonlib.graders.math.grader import grade  # noqa: E402
from agonlib.responses import parse  # noqa: E402
from agonlib.task import Problem  # noqa: E402


def ours(row: dict[str, Any], response: str) -> bool | None:
    answer = parse(response).answer
    return answer is not None and grade(Problem(row["problem"], row["gold"]), answer)


def theirs(row: dict[str, Any], response: str) -> bool | None:
    if "prediction" in row:  # it does not look for answer blocks, so it always gets a box
        response = rf"\boxed{{{row['prediction']}}}"
    return math_verify.verify(math_verify.parse(rf"\boxed{{{row['gold']}}}"), math_verify.parse(response))


def report(title: str, rows: list[dict[str, Any]], responses: list[str], labels: list[bool]) -> None:
    right = sum(labels)
    print(f"\n{title}: {right} labelled right, {len(rows) - right} labelled wrong")
    print(f"  {'':12}{'agree':>7}{'right accepted':>16}{'wrong accepted':>16}{'failures':>10}")
    for name, grader in ("math-verify", theirs), ("agon", ours):
        verdicts = [grader(row, response) for row, response in zip(rows, responses, strict=True)]
        accepted = [line for line, verdict in enumerate(verdicts, 1) if verdict]
        wrong = [line for line in accepted if not labels[line - 1]]
        agree = sum(bool(verdict) == label for verdict, label in zip(verdicts, labels, strict=True))
        print(
            f"  {name:12}{agree:7}{len(accepted) - len(wrong):16}{len(wrong):16}{verdicts.count(None):10}"
            + (f"   wrong accepted on lines {wrong}" if wrong else "")
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=ROOT.parent / "shared" / "data" / "grader")
    folder = parser.parse_args().folder

    def read(name: str) -> list[dict[str, Any]]:
        if not (folder / name).is_file():
            parser.error(f"{folder / name} is missing; give the folder that holds it")
        return [json.loads(line) for line in (folder / name).read_bytes().splitlines()]

    rows, pairs = read("math_responses.jsonl"), read("hard_pairs.jsonl")
    report("math_responses.jsonl", rows, [row["response"] for row in rows], [row["label"] for row in rows])
    for form in r"\boxed{%s}", "<answer>%s</answer>":
        responses = [form % row["prediction"] for row in pairs]
        report(f"hard_pairs.jsonl as {form % '...'}", pairs, responses, [row["expected"] for row in pairs])


if __name__ == "__main__":
    main()
