"""Grade a folder of submitted notebooks, and write one CSV. notebooks/TEACHING.md explains its columns.

python notebooks/homework/grade.py FOLDER [--out grades.csv]
"""

import csv
import os
import re
import secrets
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from string import ascii_uppercase
from typing import Any, Literal

import numpy as np
import tyro

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from agonlib.errors import UserError, command, parse_flags
from notebooks.homework.marking import loss_and_game, reward_and_claim, silent_bugs
from notebooks.homework.marking.isolation import SHOWN, Isolation, Outcome, isolation
from notebooks.homework.marking.questions import Question
from notebooks.homework.marking.submission import Submission, Unreadable, read

HOMEWORK: dict[int, Any] = {1: loss_and_game, 2: silent_bugs, 3: reward_and_claim}
LONGEST = 32_000  # characters that a spreadsheet's cell holds
Row = dict[str, Any]


@dataclass(frozen=True)
class Flags:
    """Grade a folder of submitted notebooks, and write one CSV."""

    folder: tyro.conf.Positional[Path]
    """Every file in it gets a row, subfolders included."""
    out: Path = Path("grades.csv")
    """Must not exist yet."""
    homework: Literal[1, 2, 3] | None = None
    """Left out: the one that most of the files answer."""
    seed: int | None = None
    """Draws the inputs, which are the same for every student. Left out: a new one."""
    seconds: int = 60
    """CPU time for one submission."""
    memory: int = 2
    """GiB for one submission."""
    unsafe_code: bool = False
    """Go on where there is no sandbox."""


def handed_in(folder: Path) -> dict[str, Submission | Unreadable]:
    """Each file by its path in the folder, without the litter of Jupyter, macOS and Windows."""
    found: dict[str, Submission | Unreadable] = {}
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder)
        litter = any(re.fullmatch(r"\..*|__MACOSX|__pycache__|Thumbs\.db|desktop\.ini", part) for part in name.parts)
        if not litter and (path.is_symlink() or not path.is_dir()):
            try:
                found[name.as_posix()] = read(path)
            except Unreadable as why:
                found[name.as_posix()] = why
    return found


def which_homework(submission: Submission | Unreadable) -> int | None:
    """Told by the functions that it defines, since files get renamed."""
    defined = submission.functions if isinstance(submission, Submission) else set()
    shared = {number: len(defined & set(homework.MISTAKES)) for number, homework in HOMEWORK.items()}
    return max(shared, key=shared.__getitem__) if any(shared.values()) else None


def commonest(files: dict[str, Submission | Unreadable]) -> int:
    counts = Counter(number for number in map(which_homework, files.values()) if number).most_common(2)
    if not counts:
        raise UserError("No file in that folder is a homework notebook. If they came in an archive, unpack it.")
    if len(counts) == 2 and counts[0][1] == counts[1][1]:
        raise UserError(f"As many files answer homework {counts[0][0]} as {counts[1][0]}. Choose with --homework.")
    return counts[0][0]


def marks(outcome: Outcome, questions: Sequence[Question]) -> Row:
    row: Row = {}
    feedback = []
    for question in questions:
        values, error = outcome.values.get(question.name), outcome.errors.get(question.name)
        if not isinstance(values, list) or len(values) != len(question.calls):
            points, remark = 0, "The run ended before this."
        else:
            points, remark = question.mark(values)
        if error == "NotImplementedError" and not points:
            remark = "Not tried."
        elif error and remark:
            remark += f"\nCalling it raised {error}"
        row[f"{question.number} {question.name}"] = points
        feedback.append(f"{question.number} {question.name}: {points} of {question.points}.")
        feedback += [f"    {line}" for line in remark.splitlines()]
    cells = {step: error for step, error in outcome.errors.items() if step.startswith("code cell")}
    feedback += [f"In {cell}: {error}" for cell, error in cells.items() if error not in ("", "NotImplementedError")][:5]
    status = "graded"
    if outcome.fault or questions[-1].name not in outcome.errors:
        last = list(outcome.errors)[-1][:40] if outcome.errors else "start"
        status = f"stopped: it {outcome.fault or 'left'} after {last}"
    return {"status": status, "points": sum(row.values()), **row, "feedback": "\n".join(feedback)}


def written_questions(sheet: Submission) -> dict[str, int]:
    """The points of each, as its heading states them."""
    headings = re.findall(r"^## (\d\.\d) .*\((\d+) points?, written\)", "\n".join(sheet.prose), re.MULTILINE)
    return {number: int(points) for number, points in headings}


def grade(files: dict[str, Submission | Unreadable], number: int, seed: int, apart: Isolation) -> list[Row]:
    questions = HOMEWORK[number].questions(np.random.default_rng(seed))
    sheet = read(Path(__file__).with_name(HOMEWORK[number].SHEET))
    written = written_questions(sheet)
    columns = ["file", "student", "status", "points", "out of", *(f"{q.number} {q.name}" for q in questions)]
    columns.append("feedback")
    for key, points in written.items():
        columns += [f"{key} written", f"{key} points (of {points})"]
    columns += ["total", "seed"]
    rows = []
    for name, submission in files.items():
        row: Row = dict.fromkeys(columns, "") | {"file": name, "status": str(submission), "seed": seed}
        if isinstance(submission, Submission):
            other = which_homework(submission)
            own_sheet = read(Path(__file__).with_name(HOMEWORK[other].SHEET)) if other else sheet
            row |= {"student": submission.student(own_sheet), "status": f"not homework {number}"}
            if other == number:
                answers = submission.written(sheet)
                row |= marks(apart.run(submission.code, questions), questions)
                row |= {f"{key} written": answers.get(key, "") for key in written}
                row["out of"] = sum(question.points for question in questions)
                if not row["student"]:
                    row["status"] += ", with no name"
            elif other:
                row["status"] += f": this is homework {other}"
        print(as_text(f"{name}: {row['status']}").replace("\n", " "))
        rows.append(row)
    return rows


def as_text(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from reading a formula, or a student's number as a quantity."""
    text = re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "\N{REPLACEMENT CHARACTER}", text)
    if len(text) > LONGEST:
        text = text[:LONGEST] + " [cut here: see the notebook]"
    return "'" + text if re.match(r"\s*[-=+@－＝＋＠]|(?=.*\d)[\d\WeE]+\Z", text) else text


def total(columns: Sequence[str], line: int) -> str:
    """The file's one formula: the grader's points, plus those that the lecturer types in for the writing."""
    added = [i for i, column in enumerate(columns) if column == "points" or " points (of " in column]
    return "=" + "+".join(f"{ascii_uppercase[i]}{line}" for i in added)


def write(rows: list[Row], out: Path) -> None:
    with out.open("x", encoding="utf-8-sig", newline="") as file:  # without the mark, Excel garbles names
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(rows[0])
        for line, row in enumerate(rows, 2):
            cells = {column: as_text(x) if isinstance(x, str) else x for column, x in row.items()}
            if row["points"] != "":
                cells["total"] = total(list(row), line)
            writer.writerow(cells.values())


def check(flags: Flags) -> None:
    if not flags.folder.is_dir():
        raise UserError(f"{flags.folder} is not a folder. Give the folder that holds the submissions, unpacked.")
    if any(flags.folder.resolve().is_relative_to(path) for path in SHOWN):
        raise UserError(f"Submissions could read one another in {flags.folder}. Move them elsewhere.")
    if os.path.lexists(flags.out):
        raise UserError(f"{flags.out} exists, and may hold your own marks. Move it, or give another --out.")
    if not (flags.out.parent.is_dir() and os.access(flags.out.parent, os.W_OK)):
        raise UserError(f"Cannot write in {flags.out.parent}. Give another --out.")
    if not (0 < flags.seconds <= 86_400 and 0 < flags.memory <= 1024 and (flags.seed or 0) >= 0):
        raise UserError("Give --seconds from 1 to 86400, --memory from 1 to 1024, and a --seed of 0 or more.")


def main(argv: Sequence[str] | None = None) -> None:
    with command():
        flags, _ = parse_flags(Flags(tyro.MISSING), argv)
        try:
            check(flags)
            if not (files := handed_in(flags.folder)):
                raise UserError(f"{flags.folder} holds no files. Give the folder of the submissions.")
            number = flags.homework or commonest(files)
            seed = secrets.randbelow(10**9) if flags.seed is None else flags.seed
            rows = grade(files, number, seed, isolation(flags.seconds, flags.memory << 30, flags.unsafe_code))
            write(rows, flags.out)
        except (OSError, KeyboardInterrupt) as error:  # the advice that `command` gives is for training
            raise UserError(f"Grading did not finish: {str(error) or 'interrupted'}. Run it again.") from error
        graded = sum(row["status"].startswith("graded") for row in rows)
        print(f"Homework {number}: {graded} of {len(rows)} files ran to their end. Wrote {flags.out}.")


if __name__ == "__main__":
    main()
