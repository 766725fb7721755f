"""The values of the flags that were left out: those of a saved run, or of a preset."""

from dataclasses import asdict, replace
from pathlib import Path

from agonlib import loading
from agonlib.errors import UserError
from agonlib.loop.starts import source
from agonlib.measure.lineage import followed
from agonlib.settings import Settings, choose_preset, preset
from agonlib.store import resuming, runs
from agonlib.store.runs import Run


def of(typed: Settings, given: set[str], resumed: Path | None) -> tuple[Settings, str]:
    """The settings, and why their preset. `given` names the flags that were typed."""
    if resumed and not runs.is_study(resumed):
        return resuming.defaults(Run(resumed), given), "as saved in the run"
    if resumed and not given & {"arm", "seed", "lr", "bonus"}:
        raise UserError(f"{resumed} is a study: go on with it by repeating the command that started it.")
    if typed.init:
        return _inherited(typed, given), "as asked" if "preset" in given else f"as in {typed.init}"
    model = typed.model if "model" in given else None
    data = typed.data if "data" in given else None
    name, why = choose_preset(model, data, cuda=loading.device().type == "cuda")
    if "preset" in given:
        name, why = typed.preset, "as asked"
    return preset(name, data=data) if data else preset(name), why


def _inherited(typed: Settings, given: set[str]) -> Settings:
    """The earlier run's preset, and what its user chose beyond it."""
    run = source(typed.init or "")
    saved, data = run.settings, typed.data if "data" in given else resuming.local_file(run, "data")
    usual = asdict(preset(saved.preset, data=saved.data))
    chosen = {name: value for name, value in asdict(saved).items() if value != usual[name]}
    chosen |= {"model": saved.model, "rank": saved.rank, "data": data, "step": None}
    chosen |= {name: getattr(typed, name) for name in given & {"columns", "grader"}}
    chosen["judge"] = None if "data" in given or "grader" in given else resuming.local_file(run, "judge")
    if "arm" not in given:
        chosen["arm"] = resuming.local_file(run, "arm")
    settings = replace(preset(typed.preset if "preset" in given else saved.preset, data=data), **chosen)
    return followed(run, settings, given) if "data" in given else settings
