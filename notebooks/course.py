"""What the notebooks share: where things are, and how to show them."""

import base64
import inspect
import math
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import ipywidgets
from IPython.display import Image, Markdown, display
from matplotlib.figure import Figure

from agonlib.analysis import plots, report
from agonlib.analysis.stats import Estimate
from agonlib.store import logs, runs

ROOT = Path(__file__).resolve().parents[1]
RECORDED = ROOT / "data" / "runs"


def new_folder(name: str) -> Path:
    """Under ./runs of the checkout, where `python eval.py` finds it. Running a cell again gives another one."""
    return runs.fresh(str(ROOT / runs.HOME / name))


def show(figure: Figure) -> None:
    display(Image(plots.png(figure)))


class Choice(NamedTuple):
    """For a slider that stops only at these values."""

    start: Any
    values: Sequence[Any]


Span = tuple[float, float, float, float]  # (start, least, most, step)


def _slider(name: str, span: Span | Choice) -> Any:
    look: dict[str, Any] = {"description": name.replace("_", " "), "continuous_update": False}
    look |= {"style": {"description_width": "11em"}, "layout": {"width": "32em"}}
    if isinstance(span, Choice):
        return ipywidgets.SelectionSlider(value=span.start, options=list(span.values), **look)
    start, least, most, step = span
    kind = ipywidgets.IntSlider if all(isinstance(x, int) for x in span) else ipywidgets.FloatSlider
    return kind(start, min=least, max=most, step=step, **look)


def sliders(draw: Callable[..., Figure], **spans: Span | Choice) -> None:
    """A slider for each of `draw`'s arguments, and a button that puts them all back.

    The picture is a widget, since a reloaded page can no longer update an ordinary output. The output also holds a
    still copy, for where widgets do not run.
    """
    knobs = {name: _slider(name, span) for name, span in spans.items()}
    button = ipywidgets.Button(description="Reset")
    picture = ipywidgets.Image(layout={"max_width": "100%", "align_self": "flex-start", "margin": "0"})

    def redraw(_: Any = None) -> None:
        picture.value = plots.png(draw(**{name: knob.value for name, knob in knobs.items()}))

    def reset(_: Any) -> None:
        for name, knob in knobs.items():
            knob.value = spans[name][0]

    redraw()
    button.on_click(reset)
    for knob in knobs.values():
        knob.observe(redraw, "value")
    live = ipywidgets.VBox([*knobs.values(), button, picture])._repr_mimebundle_()
    still = {"image/png": base64.b64encode(picture.value).decode(), "text/plain": "A picture with sliders"}
    display(live | still, raw=True)


def source(*things: Any) -> None:
    code = "\n\n".join(textwrap.dedent(inspect.getsource(thing)) for thing in things)
    display(Markdown(f"```python\n{code}```"))


def table(lines: list[list[Any]]) -> None:
    print(report.text_table([[f"{x:.2f}" if isinstance(x, float) else str(x) for x in cells] for cells in lines]))


def estimates(found: dict[str, Estimate]) -> None:
    table([["", "% [95% interval]"], *([name, estimate.show()] for name, estimate in found.items())])


class LivePlot:
    """Give one to `train(on_step=...)`. It redraws its picture in place, about twenty times in `steps` steps."""

    def __init__(self, draw: Callable[[list[logs.Record]], Figure], steps: int) -> None:
        self.draw, self.steps = draw, steps
        self.picture = display(Markdown("Waiting for the first steps."), display_id=True)

    def __call__(self, history: list[logs.Record]) -> None:
        if len(history) % math.ceil(self.steps / 20) == 0 or len(history) == self.steps:
            self.picture.update(Image(plots.png(self.draw(history))))
