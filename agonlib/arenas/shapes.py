"""Generated pictures of coloured shapes to count, for a vision-language model."""

import random
from typing import TYPE_CHECKING

from PIL import Image, ImageDraw

from agonlib.graders.math.grader import grade
from agonlib.pictures import Picture
from agonlib.prompts import DRAFT_LAST
from agonlib.task import Example, Problem, Solve, Splits, Task

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COLOURS = {"red": "#d62020", "blue": "#2040d6", "green": "#20a030"}
SHAPES = ("circle", "square", "triangle")
MOST, OTHERS = 6, 3  # of the things to count, and of those that are neither of their colour nor of their shape
SIDE, GRID = 256, 4  # pixels, and places along a side
SIZES = {"train": 600, "validation": 24, "test": 96}  # each count is as common as the others, so a guess earns 1 in 6
# The examples have no picture. One draft is right and one wrong, so that neither habit is taught.
EXAMPLES = (
    Example("How many black stars are there?", "I count 7 black stars.", "I count 7 black stars.", "7"),
    Example("How many pink hearts are there?", "I count 9 pink hearts.", "I count 8 pink hearts.", "8"),
)


def make_problem(count: int, rng: random.Random) -> Problem:
    (colour, other_colour), (shape, other_shape) = rng.sample(list(COLOURS), 2), rng.sample(SHAPES, 2)
    things = [(colour, shape)] * count + [(other_colour, other_shape)] * rng.randint(1, OTHERS)
    image, cell = Image.new("RGB", (SIDE, SIDE), "white"), SIDE // GRID
    pen = ImageDraw.Draw(image)
    for (own_colour, own_shape), place in zip(things, rng.sample(range(GRID**2), len(things)), strict=True):
        x, y = (cell * at + cell // 2 + rng.randint(-6, 6) for at in divmod(place, GRID))
        r, fill = rng.randint(17, 22), COLOURS[own_colour]
        if own_shape == "triangle":
            pen.polygon([(x, y - r), (x - r, y + r), (x + r, y + r)], fill)
        else:
            (pen.ellipse if own_shape == "circle" else pen.rectangle)((x - r, y - r, x + r, y + r), fill)
    return Problem(f"How many {colour} {shape}s are there?", str(count), image=Picture.of(image))


def splits() -> Splits:
    train, validation, test = (
        [make_problem(1 + i % MOST, random.Random(f"{part} {i}")) for i in range(size)] for part, size in SIZES.items()
    )
    return Splits(train, validation, test)


def picture(solve: Solve, problems: list[Problem]) -> "Figure":
    """Six test problems, with the answers before and after training."""
    from matplotlib.figure import Figure

    shown = problems[:6]
    answers = [[episode[-1].answer for episode in solve(shown, trained)] for trained in (False, True)]
    figure = Figure((1.9 * len(shown), 2.7), layout="constrained")
    for ax, problem, *said in zip(figure.subplots(1, len(shown), squeeze=False)[0], shown, *answers, strict=True):
        assert problem.image
        before, after = ((answer or "none")[:8] for answer in said)
        ax.imshow(problem.image.open())
        ax.set(title=f"{problem.answer} {' '.join(problem.text.split()[2:4])}", xticks=[], yticks=[])
        ax.set_xlabel(f"before: {before}\nafter: {after}", parse_math=False)
    return figure


def task(splits: Splits) -> Task:
    prompt = "Count what is in the picture.", "the number alone", EXAMPLES
    return Task(splits, grade, "shapes", *prompt, picture=picture, prompts=DRAFT_LAST)
