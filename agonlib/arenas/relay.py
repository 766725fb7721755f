"""The relay arena: follow a list of moves, of which one response has room for only half. See docs/arenas.md."""

import random
import re
from collections.abc import Sequence
from dataclasses import replace

from agonlib.errors import UserError
from agonlib.prompts import DRAFT_LAST
from agonlib.task import Example, Problem, Splits, Step, Task, split_by_hash

LABELS = "abcdefghijklmnop"  # one for each move, so that a step says which move it follows
WAYS = {"n": (-1, 0), "s": (1, 0), "e": (0, 1), "w": (0, -1)}  # (rows, columns)
FEWEST, DRAWN = 2, 4000  # moves of a problem, and problems before their copies are dropped
EXAMPLE = Example("from 69 as be .", "a 79 b 78", "a 79 b 70", "70")


def move(cell: int, way: str) -> int:
    """A cell's number is 10 * row + column. Past an edge, the walk comes back in at the other side."""
    down, right = WAYS[way]
    return (cell // 10 + down) % 10 * 10 + (cell + right) % 10


def cells(start: int, ways: Sequence[str]) -> list[int]:
    """The start, and the cell after each move."""
    walk = [start]
    for way in ways:
        walk.append(move(walk[-1], way))
    return walk


def make_problem(start: int, ways: Sequence[str]) -> Problem:
    moves = " ".join(label + way for label, way in zip(LABELS, ways, strict=False))
    return Problem(f"from {start} {moves} .", str(cells(start, ways)[-1]))


def read(text: str) -> tuple[int, list[str]]:
    """A problem's start and its ways."""
    _, start, *moves, _ = text.split()
    return int(start), [labelled[1] for labelled in moves]


def draw(rng: random.Random) -> Problem:
    return make_problem(rng.randrange(100), rng.choices(list(WAYS), k=rng.randint(FEWEST, len(LABELS))))


def splits() -> Splits:
    rng = random.Random(1)
    return split_by_hash(dict.fromkeys(draw(rng) for _ in range(DRAWN)))


def grade(problem: Problem, answer: str) -> bool:
    return answer.strip() == problem.answer


def steps(problem: Problem, summary: str) -> list[Step]:
    """A step is a move's label and a cell. It is true if the walker stands there after that move."""
    truth, found = dict(zip(LABELS, cells(*read(problem.text))[1:], strict=False)), []
    for step in re.finditer(r"\b([a-p]) ([0-9]{1,2})\b|\S+", summary):
        label, cell = step.groups()
        fault: str | None
        if label not in truth:
            fault = f"{step[0][:20]} is no step of this walk"
        else:
            fault = None if int(cell) == truth[label] else f"move {label} leads to {truth[label]}, not to {cell}"
        found.append(Step(step.start(), step[0], fault))
    return found


def true_steps(problem: Problem, summary: str) -> int:
    return len({step.text for step in steps(problem, summary) if not step.fault})


def ask(text: str) -> Problem:
    """A problem as a person types it: "from 69 as bn ce .", "69 s n e" or "from 69 go south, north, east"."""
    words = [word for word in re.findall(r"-?\d+|[^\W\d]+", text.lower()) if word not in ("from", "go", "and", "then")]
    ways = [re.fullmatch("[a-p]?([nsew])|(north|south|east|west)", word) for word in words[1:]]
    if not (FEWEST <= len(ways) <= len(LABELS) and all(ways) and re.fullmatch("[0-9]{1,2}", words[0])):
        raise UserError('The relay takes a cell from 0 to 99 and 2 to 16 moves: try "from 69 s n s e e n n w e n w".')
    letters = [way[1] or way[2][0] for way in ways if way]
    # "ne" as the second move may mean north-east, and only as the 14th is it the move n to the east.
    if any(len(word) == 2 and word[0] != label for word, label in zip(words[1:], LABELS, strict=False)):
        raise UserError('Write each move as one of n, s, e and w, with spaces between: try "from 69 s n e".')
    return make_problem(int(words[0]), letters)


def task(splits: Splits) -> Task:
    prompt = "Follow the moves on a 10 x 10 grid whose edges wrap around.", "the last cell", (EXAMPLE,)
    return replace(Task(splits, grade, "relay", *prompt), ask=ask, steps=steps, prompts=DRAFT_LAST)
