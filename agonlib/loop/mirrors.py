"""`--log`: a dashboard mirrors metrics.jsonl. Each start hands it the whole file, so the two never disagree."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from importlib import metadata

from agonlib.errors import UserError
from agonlib.settings import Settings
from agonlib.store.logs import Record
from agonlib.store.runs import Run

_Write = Callable[[int, dict[str, float]], None]


def check(settings: Settings) -> None:
    if not any(metadata.distributions(name=settings.log)):
        raise UserError(f"--log {settings.log} needs that library: pip install {settings.log}.")


@contextmanager
def _tensorboard(run: Run, settings: Settings) -> Iterator[_Write]:
    from torch.utils.tensorboard import SummaryWriter

    for stale in run.path.glob("tensorboard/events.out.tfevents.*"):
        stale.unlink()
    with SummaryWriter(str(run.path / "tensorboard")) as writer:

        def write(step: int, numbers: dict[str, float]) -> None:
            for name, value in numbers.items():
                writer.add_scalar(name, value, step)
            writer.flush()

        yield write


@contextmanager
def _wandb(run: Run, settings: Settings) -> Iterator[_Write]:
    import wandb

    # The metrics and the settings leave the machine, and nothing else: no console, code or hardware.
    little = wandb.Settings(console="off", disable_git=True, save_code=False, x_disable_meta=True, x_disable_stats=True)
    little.x_save_requirements = False
    project = os.environ.get("WANDB_PROJECT", "agon")
    try:
        board = wandb.init(
            project=project, name=run.path.resolve().name, dir=run.path, config=asdict(settings), settings=little
        )
    except wandb.Error as error:
        cure = "run `wandb login` or set WANDB_MODE=offline, then add --resume"
        raise UserError(f"wandb did not start ({error}): {cure}.") from error
    with board:
        yield lambda step, numbers: board.log(numbers, step=step, commit=True)


@contextmanager
def opened(run: Run, settings: Settings, history: Sequence[Record]) -> Iterator[Callable[[Record], None]]:
    """Gives the function that takes each further line."""
    dashboard = _wandb if settings.log == "wandb" else _tensorboard
    with dashboard(run, settings) as write:

        def mirror(line: Record) -> None:
            write(line["step"], {name: value for name, value in line.items() if name != "step" and value is not None})

        for line in history:
            mirror(line)
        yield mirror
