"""The maze arena: walk from one cell to another on a fixed map that the player never sees. See docs/arenas.md."""

import itertools
import re
from dataclasses import replace
from functools import cache

from agonlib.errors import UserError
from agonlib.prompts import DRAFT_LAST
from agonlib.task import Example, Problem, Solve, Splits, Step, Task, split_by_hash

# A cell's number is 10 * row + column, and a star marks a goal. The extra openings make loops, so routes can differ.
MAP = """\
+--+--+--+--+--+--+--+--+--+--+
|      *     *       |*  *  * |
+--+--+  +  +  +  +  +  +  +  +
|   *  *     *  * |  |        |
+  +--+--+--+  +  +  +  +  +--+
|         *  *    |*    |*    |
+--+  +--+--+--+  +  +  +--+  +
|         * |            *    |
+  +--+  +--+  +  +--+--+  +  +
|     |        |      *       |
+  +  +  +  +  +--+  +  +--+  +
|* |  |     |*    |  |        |
+  +  +--+  +  +  +  +--+--+  +
|  |*             |     |   * |
+  +  +  +  +  +--+  +  +  +--+
|  |  |     |  |     |* |   * |
+--+  +  +--+  +  +  +--+--+  +
|        |     |   * |     |  |
+  +  +--+  +--+  +--+  +  +  +
|         *    |        |     |
+--+--+--+--+--+--+--+--+--+--+""".splitlines()
CELLS = range(100)
NEAREST, FURTHEST = 2, 16  # steps from a problem's start to its goal
DETOUR = 2  # steps that a right route may take beyond the shortest
FOLLOWED = 54  # the goal whose frontier is drawn: the most central one
EXAMPLE = Example("from 0 to 2", "0 1 11", "0 1 2", "0 1 2")


def _drawn(cell: int, down: int = 0, right: int = 0) -> str:
    return MAP[2 * (cell // 10) + 1 + down][3 * (cell % 10) + 1 + right]


_SIDES = {-10: (-1, 0), -1: (0, -1), 1: (0, 2), 10: (1, 0)}  # a move, and where its wall is drawn
EXITS = {cell: [cell + move for move, side in _SIDES.items() if _drawn(cell, *side) == " "] for cell in CELLS}
GOALS = [cell for cell in CELLS if _drawn(cell) == "*"]


@cache
def distances(goal: int) -> dict[int, int]:
    """The fewest steps from each cell, by breadth-first search."""
    found, queue = {goal: 0}, [goal]
    for cell in queue:
        new = [other for other in EXITS[cell] if other not in found]
        found |= dict.fromkeys(new, found[cell] + 1)
        queue += new
    return found


def shortest(start: int, goal: int) -> list[int]:
    route = [start]
    while route[-1] != goal:
        route.append(min(EXITS[route[-1]], key=distances(goal).__getitem__))
    return route


def make_problem(start: int, goal: int) -> Problem:
    return Problem(f"from {start} to {goal}")


def cells(text: str) -> list[int]:
    """The whole numbers in a problem or a route. They need not be on the map."""
    return [int(digits[:9]) for digits in re.findall(r"[0-9]+", text)]


def distance(problem: Problem) -> int:
    start, goal = cells(problem.text)
    return distances(goal)[start]


def _towards(goal: int) -> list[Problem]:
    return [make_problem(start, goal) for start in CELLS if NEAREST <= distances(goal)[start] <= FURTHEST]


def splits() -> Splits:
    return split_by_hash(problem for goal in GOALS for problem in _towards(goal))


def fault(problem: Problem, route: list[int]) -> str | None:
    """Why a route is wrong, or None for a right one."""
    if not all(there in EXITS.get(here, ()) for here, there in itertools.pairwise(route)):
        return "through a wall"
    if route[:1] + route[-1:] != cells(problem.text):
        return "lost"
    return "too long" if len(route) - 1 > distance(problem) + DETOUR else None


def grade(problem: Problem, answer: str) -> bool:
    return fault(problem, cells(answer)) is None


def steps(problem: Problem, summary: str) -> list[Step]:
    """A step is a cell. These checks know the walls and the goal, but not the shortest route."""
    (start, goal), found, here = cells(problem.text), [], None
    for written in re.finditer(r"[0-9]+", summary):
        (cell,) = cells(written[0])
        if here is None:
            wrong = None if cell == start else f"it starts at {cell}, not at {start}"
        else:
            wrong = None if cell in EXITS.get(here, ()) else f"there is no way from {here} to {cell}"
        found.append(Step(written.start(), written[0], wrong))
        here = cell
    return [*found, Step(len(summary), "", None if here == goal else f"it does not end at {goal}")]


def probes(solve: Solve, problems: list[Problem]) -> dict[str, str]:
    found: dict[str, str] = {}
    for when, trained in (("untrained", False), ("trained", True)):
        routes = [cells(episode[-1].answer or "") for episode in solve(problems, trained)]
        marks = {
            "repeat a cell": [len(set(route)) < len(route) for route in routes],
            "go through a wall": [fault(*pair) == "through a wall" for pair in zip(problems, routes, strict=True)],
        }
        found |= {f"routes that {what}, {when}": "".join("01"[x] for x in own) for what, own in marks.items()}
    return found


def expert(problem: Problem) -> str:
    return " ".join(map(str, shortest(*cells(problem.text))))


def ask(text: str) -> Problem:
    """A problem as a person types it: "from 12 to 86", "12 86" or "reach 86 from 12"."""
    numbers = cells(text)
    if len(numbers) != 2 or max(numbers) not in CELLS or re.search(r"\d\.\d|(?<!\d)-\d", text):
        raise UserError('The maze takes a start and a goal, each a cell from 0 to 99: try "from 9 to 54".')
    start, goal = numbers[::-1] if re.match(r"\D*\d+\D*\bfrom\b", text.lower()) else numbers
    if goal not in GOALS or start == goal:
        goals = " ".join(map(str, GOALS))
        raise UserError(f"The maze has no problem from {start} to {goal}: walk from another cell to one of {goals}.")
    return make_problem(start, goal)


def task(splits: Splits) -> Task:
    prompt = "Find a short route through the maze.", "the route's cells", (EXAMPLE,)
    followed = tuple(make_problem(start, FOLLOWED) for start in CELLS if start != FOLLOWED)
    own = Task(splits, grade, "maze", *prompt, canonical=lambda route: tuple(cells(route)), ask=ask, followed=followed)
    return replace(own, probes=probes, steps=steps, expert=expert, prompts=DRAFT_LAST)
