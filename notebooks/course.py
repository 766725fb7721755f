"""What the notebooks share: where things are, and how to show them."""

import inspect
import os
import textwrap
import warnings
from pathlib import Path
from typing import Any, TypeVar

from IPython.display import Image, Markdown, display
from matplotlib.figure import Figure

warnings.filterwarnings("ignore", message="IProgress not found")  # the lessons need no widgets

from agonlib.analysis import plots, report  # noqa: E402
from agonlib.analysis.stats import Estimate  # noqa: E402
from agonlib.store import logs, runs  # noqa: E402

T = TypeVar("T")
ROOT = Path(__file__).resolve().parents[1]
RECORDED = ROOT / "data" / "runs"


def size(full: T, quick: T) -> T:
    """The tests set AGON_QUICK, to run every cell at a fraction of its cost."""
    return quick if os.environ.get("AGON_QUICK") else full


def new_folder(name: str) -> Path:
    """Under ./runs of the checkout, where `python eval.py` finds it. Running a cell again gives another one."""
    return runs.fresh(str(Path(os.environ.get("AGON_QUICK") or ROOT / runs.HOME) / name))


def show(figure: Figure) -> None:
    display(Image(plots.png(figure)))


def source(*things: Any) -> None:
    code = "\n\n".join(textwrap.dedent(inspect.getsource(thing)) for thing in things)
    display(Markdown(f"```python\n{code}```"))


def table(lines: list[list[Any]]) -> None:
    print(report.text_table([[f"{x:.2f}" if isinstance(x, float) else str(x) for x in cells] for cells in lines]))


def estimates(found: dict[str, Estimate]) -> None:
    table([["", "% [95% interval]"], *([name, estimate.show()] for name, estimate in found.items())])


class LivePlot:
    """Give one to `train(on_step=...)`: it redraws the four outcomes in place."""

    def __init__(self) -> None:
        self.picture = display(Markdown("Waiting for the first steps."), display_id=True)

    def __call__(self, history: list[logs.Record]) -> None:
        if len(history) % 2 == 0:
            self.picture.update(Image(plots.png(plots.outcomes([history]))))
