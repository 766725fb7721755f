"""Is a saved run whole, and is it about to go on with the settings, files, problems and rules that it began with?"""

from dataclasses import asdict, replace
from pathlib import Path, PureWindowsPath
from typing import Any

from agonlib import dependencies, plugins
from agonlib.errors import UserError
from agonlib.settings import KEPT_BY_THE_RUN, Settings, flag
from agonlib.store import digests, migrations
from agonlib.store.runs import CHECKPOINT, MAY_CHANGE, Run


def defaults(run: Run, given: set[str]) -> Settings:
    """What `--resume` starts from. The user's files that are not among the `given` flags must be at hand."""
    if not run.has("config.json"):
        raise UserError(f"{run.path} holds no run to resume: check the path, or leave out --resume to start one.")
    files: dict[str, Any] = {name: local_file(run, name) for name in plugins.FILES if name not in given}
    return replace(run.settings, **files)


def check_folder(run: Run, settings: Settings, resume: bool) -> None:
    """May a run with these settings use this folder?"""
    if not run.has("config.json"):
        if run.path.is_file() or any(not entry.name.startswith(".") for entry in run.path.glob("*")):
            raise UserError(f"{run.path} holds other files: choose a new or empty folder for --out.")
    elif not resume:
        raise UserError(f"{run.path} already holds a run: add --resume to go on with it, or choose another --out.")
    else:
        check(run, settings)


def check(run: Run, settings: Settings) -> None:
    """What can be told before anything is loaded."""
    saved, asked = (asdict(each) | {"arm": plugins.label(each.arm)} for each in (run.settings, settings))
    asked |= {name: saved[name] for name in KEPT_BY_THE_RUN}
    if changed := [name for name in saved if saved[name] != asked[name] and name not in MAY_CHANGE]:
        names = ", ".join(f"{flag(name)} {saved[name]} (not {asked[name]})" for name in changed)
        cure = "keep those settings, or choose another --out"
        if "steps" in changed:  # the learning rate's schedule was laid out for the old number
            cure = f"to train longer, use --init {run.path} --steps MORE with another --out"
        raise UserError(f"{run.path} was started with {names}: {cure}.")
    if not (run.finished or run.has(CHECKPOINT)) and (run.has("metrics.jsonl") or (run.path / "adapters").exists()):
        lost = f"{run.path / CHECKPOINT} is missing, and starting again would overwrite what the run has learned"
        raise UserError(f"{lost}: restore it, or choose another --out.")
    for name in plugins.FILES:
        check_file(run, name, settings)
    verify(run)


def local_file(run: Run, name: str) -> str:
    """The run's --arm or --data. A Python file must lie in the working folder: a run may come from anyone."""
    spec = getattr(run.settings, name)
    if not (saved := plugins.file_of(spec or "")):
        return spec
    here = Path(PureWindowsPath(saved).name).resolve()  # that class takes either kind of slash
    digest = run.config["files"].get(name, {}).get("sha256")
    if here.is_file() and (here == saved.resolve() or digest in (None, dependencies.sha256(here))):
        return f"{here}:{plugins.name_in(spec)}".removesuffix(":")
    otherwise = "" if name == "judge" else f" train.py also takes it after {flag(name)}."
    raise UserError(
        f"{run.path} needs the Python file {saved}, which is run only from the working folder: read it, "
        f"then copy it here unchanged, or work in its folder.{otherwise}"
    )


def check_file(run: Run, name: str, settings: Settings) -> None:
    """Is the user's file behind --arm or --data, if any, the one that the run began with? It is not run."""
    saved, now = run.config["files"].get(name, {}), plugins.digests(settings, name).get(name, {})
    asked, before = getattr(settings, name), getattr(run.settings, name)
    if saved and now:
        path, cure = plugins.existing(asked), "or start a new run with --init and another --out"
        if saved["sha256"] not in (None, now["sha256"]) and not (name == "arm" and _same_arm(run, path, saved["name"])):
            copy = f" from the copy {run.path / f'{name}.py'}" if run.has(f"{name}.py") else ""
            raise UserError(f"{path} has changed since {run.path} was started: restore it{copy}, {cure}.")
        if changed := dependencies.changed(path, saved.get("reads", {})):
            cause = f"{changed[0]}, which {path} reads, has changed since {run.path} was started"
            raise UserError(f"{cause}: restore it, {cure}.")
    if saved.get("name") != now.get("name"):
        raise UserError(f"{run.path} was started with {flag(name)} {before} (not {asked}): choose another --out.")


def _same_arm(run: Run, path: Path, name: str) -> bool:
    """A file may gain or lose other arms."""
    try:
        return dependencies.code_of(run.path / "arm.py", name or "arm") == dependencies.code_of(path, name or "arm")
    except (OSError, SyntaxError):
        return False


def verify(run: Run) -> None:
    """Refuse damaged weights or outcomes, before anything is written over them."""
    for path in (*run.path.glob("[a-z]*.safetensors"), *run.path.glob("snapshots/[0-9]*.safetensors")):
        digests.check_tensors(path, path.read_bytes(), run.has_digests)
    for path in run.path.glob("adapters/*/adapter_model.safetensors"):
        digests.check_beside(path)
    if run.finished:
        run.read("outcomes.json")


def check_task(run: Run, settings: Settings, facts: dict[str, Any]) -> None:
    """Are the problems, all that the rewards read of them, and the prompts those that the run began with?"""
    config = run.config
    # An earlier release read some files otherwise, and graded every written answer as math.
    reread = config["problems"] != facts["problems"] and "grader" not in config["settings"]
    if config["task"] != facts["task"] or reread:
        raise UserError(
            f"{run.path} was started with other problems or another grader than --data {settings.data} gives "
            "now: restore the data if it changed, else finish with the Agon that began it, or use a new --out."
        )
    older = ", or give the --columns that CHANGELOG.md names" if config["format_version"] < 4 else ""
    for name, what, cure in (
        ("problems", f"problems than --data {settings.data} has", older),
        ("rows", f"values in the columns of --data {settings.data}, which its rewards can read", ""),
        ("prompts", "prompts than its task has now (config.json holds them)", ""),
    ):
        if name in config and config[name] != facts[name]:
            raise UserError(f"{run.path} was started with other {what}: restore them{cure}, or choose another --out.")


def go_on(run: Run, settings: Settings, facts: dict[str, Any]) -> None:
    """Compare what is known once the game stands, and note where the user's files have moved to."""
    check_task(run, settings, facts)
    rules = run.config["arm"] | {"overrides": facts["arm"]["overrides"]}  # these follow from the game's name
    if facts["arm"]["game"] and (rules["game"] or "").startswith(migrations.OWN_HOOKS):
        rules["game"] = facts["arm"]["game"]
    if rules != facts["arm"]:
        raise UserError(f"{run.path} was started with other rules for --arm: restore them, or choose another --out.")
    kept = (*plugins.FILES, "columns", "keep_duels")  # the next resuming starts from these
    if any(getattr(run.settings, name) != getattr(settings, name) for name in kept):
        run.write("config.json", run.read("config.json") | {"settings": asdict(settings)}, indent=1)
