"""The run folder, format version 3 (docs/runs.md). Reading one needs no torch."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, fields, replace
from importlib import metadata
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from agonlib import plugins
from agonlib.errors import UserError
from agonlib.prompts import Prompts
from agonlib.settings import Settings, flag
from agonlib.store import _digests, migrations
from agonlib.task import Task

FORMAT = 3  # 1 had no digests, and 2 no prompts
HOME = Path("runs")
LOGS = ("metrics.jsonl", "transcripts.jsonl")
LIBRARIES = ("torch", "transformers", "peft", "bitsandbytes", "latex2sympy2_extended")
# On resuming. The data is compared by its content instead.
MAY_CHANGE = ("save_every", "unsafe_code", "decoder", "data", "eval_every", "log")


def write_atomically(path: Path, content: bytes) -> None:
    """After a kill or a full disk, the file is the old one or the new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _sealed(name: str) -> bool:
    return name == "outcomes.json" or name.startswith("transfer/")


class Run:
    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)

    def has(self, name: str) -> bool:
        return (self.path / name).is_file()

    def read(self, name: str) -> Any:
        try:
            saved = json.loads((self.path / name).read_bytes())
        except (OSError, ValueError) as error:
            raise UserError(f"Cannot read {self.path / name} ({error}): restore it, or train again.") from error
        return _digests.check_record(self.path / name, saved, self._has_digests) if _sealed(name) else saved

    def write(self, name: str, content: Any, indent: int | None = None) -> None:
        content = _digests.seal_record(content) if _sealed(name) else content
        text = json.dumps(content, indent=indent, separators=None if indent else (",", ":"))
        write_atomically(self.path / name, f"{text}\n".encode())

    def lines(self, name: str) -> list[dict[str, Any]]:
        """The whole lines of a log. A last one that a kill cut short is not there yet."""
        try:
            return [json.loads(x) for x in (self.path / name).read_bytes().split(b"\n")[:-1]] if self.has(name) else []
        except ValueError as error:
            raise UserError(f"{self.path / name} has a damaged line ({error}): restore it, or train again.") from error

    def append(self, name: str, records: Iterable[dict[str, Any]]) -> None:
        with (self.path / name).open("ab") as file:
            file.write("".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records).encode())
            file.flush()
            os.fsync(file.fileno())  # a checkpoint must never be ahead of the logs

    def rewind(self, step: int) -> None:
        """Drop from the logs what came after the checkpoint: those steps are about to be played again."""
        for name in filter(self.has, LOGS):
            kept = sum(record["step"] < step for record in self.lines(name))
            os.truncate(self.path / name, sum(map(len, (self.path / name).read_bytes().splitlines(True)[:kept])))

    @property
    def config(self) -> dict[str, Any]:
        config = self.read("config.json")
        version = config.get("format_version") if isinstance(config, dict) else None
        if version not in range(1, FORMAT + 1):
            raise UserError(f"{self.path} has format version {version}, not {FORMAT}: upgrade Agon, or check the path.")
        if not config.keys() >= {"settings", "arm"} | ({"prompts"} if version not in (1, 2) else set()):
            raise UserError(f"{self.path / 'config.json'} lacks parts of format version {version}: restore it.")
        return migrations.config(config)

    @property
    def _has_digests(self) -> bool:
        """A folder of format 1 stays one when it is resumed: only its new files have digests."""
        return self.has("config.json") and self.config["format_version"] > 1

    def verify(self) -> None:
        """Refuse damaged weights or outcomes, before anything is written over them."""
        for path in (*self.path.glob("checkpoint.safetensors"), *self.path.glob("snapshots/[0-9]*.safetensors")):
            _digests.check_tensors(path, path.read_bytes(), self._has_digests)
        for path in self.path.glob("adapters/*/adapter_model.safetensors"):
            _digests.check_beside(path)
        if self.finished:
            self.read("outcomes.json")

    def check_file(self, name: str, settings: Settings) -> None:
        """Is the user's file behind --arm or --data, if any, the one that the run began with? It is not run."""
        saved, now = self.config["files"].get(name), plugins.digests(settings, name).get(name)
        asked, before = getattr(settings, name), getattr(self.settings, name)
        if saved and now and saved["sha256"] != now["sha256"]:
            copy = f" from the copy {self.path / f'{name}.py'}" * self.has(f"{name}.py")
            changed = f"{plugins.file_of(asked)} has changed since {self.path} was started"
            raise UserError(f"{changed}: restore it{copy}, or start a new run with --init and another --out.")
        if saved != now:
            raise UserError(f"{self.path} was started with {flag(name)} {before} (not {asked}): choose another --out.")

    @property
    def settings(self) -> Settings:
        saved = self.config["settings"]  # a setting that is newer than the run takes its default
        return Settings(**{field.name: saved[field.name] for field in fields(Settings) if field.name in saved})

    def prompted(self, task: Task) -> Task:
        """The task with the prompts that this run was trained with, unless it brings its own."""
        return task if task.prompts else replace(task, prompts=Prompts(**self.config["prompts"]))

    @property
    def finished(self) -> bool:
        return self.has("outcomes.json")

    @contextmanager
    def opened(self, settings: Settings, resume: bool, facts: dict[str, Any]) -> Iterator[None]:
        """For writing, by this process alone. The system frees the lock when its process dies, however it dies."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / ".lock").acquire(timeout=0)
        except Timeout:
            raise UserError(
                f"Another process is working in {self.path}: wait for it, or choose another --out."
            ) from None
        with lock:
            self.check(settings, resume)  # again: another process may have come first
            self.begin(settings, facts)
            yield

    def check(self, settings: Settings, resume: bool) -> None:
        """May a run with these settings use this folder?"""
        if not self.has("config.json"):
            if self.path.is_file() or any(not entry.name.startswith(".") for entry in self.path.glob("*")):
                raise UserError(f"{self.path} holds other files: choose a new or empty folder for --out.")
        elif not resume:
            raise UserError(f"{self.path} already holds a run: add --resume to go on with it, or choose another --out.")
        else:
            saved, asked = (asdict(each) | {"arm": plugins.label(each.arm)} for each in (self.settings, settings))
            asked["round_attention"] = saved["round_attention"]  # no flag sets it: a run keeps its own
            changed = [name for name in saved if saved[name] != asked[name] and name not in MAY_CHANGE]
            if changed:
                names = ", ".join(f"{flag(name)} {saved[name]} (not {asked[name]})" for name in changed)
                raise UserError(f"{self.path} was started with {names}: keep those settings, or choose another --out.")
            self.check_file("arm", settings)
            self.check_file("data", settings)
            self.verify()

    def begin(self, settings: Settings, facts: dict[str, Any]) -> None:
        """Write the config of a new run, or make sure that an old one still has the same problems and rules."""
        if self.has("config.json"):
            # An earlier release read some files otherwise, and graded every written answer as math.
            if self.config["task"] != facts["task"] or (
                self.config["problems"] != facts["problems"] and "grader" not in self.config["settings"]
            ):
                raise UserError(
                    f"{self.path} was started with other problems or another grader than --data {settings.data} gives "
                    "now: restore the data if it changed, else finish with the Agon that began it, or use a new --out."
                )
            for name, what in (
                ("problems", f"problems than --data {settings.data} has"),
                ("arm", "rules for its --arm"),
                ("prompts", "prompts than its task has now (config.json holds them)"),
            ):
                if self.config[name] != facts[name]:
                    raise UserError(
                        f"{self.path} was started with other {what}: restore them, or choose another --out."
                    )
            if (self.settings.data, self.settings.arm) != (settings.data, settings.arm):  # the same files, moved
                self.write("config.json", self.config | {"settings": asdict(settings)}, indent=1)
            return
        versions = {name: metadata.version(name) for name in LIBRARIES}
        config = {"format_version": FORMAT, "settings": asdict(settings), **facts, "versions": versions}
        self.write("config.json", config, indent=1)
        for name, now in plugins.digests(settings).items():
            if now == self.config["files"].get(name) and (file := plugins.file_of(getattr(settings, name))):
                write_atomically(self.path / f"{name}.py", file.read_bytes())  # to restore it from; never run


def is_study(path: Path) -> bool:
    return not Run(path).has("config.json") and any(path.glob("*/config.json"))


def lay_out(out: Path, plan: Sequence[Settings], resume: bool) -> list[Path]:
    """A folder for each planned run. All are checked now, so that no refusal comes hours into a study."""
    if len(plan) == 1 and not is_study(out):
        Run(out).check(plan[0], resume)
        return [out]
    if Run(out).has("config.json") or out.is_file():
        raise UserError(f"{out} holds one run or is a file, so it cannot hold a study: choose another --out.")
    folders = [out / f"{plugins.label(settings.arm)}-{settings.seed}" for settings in plan]
    for settings, folder in zip(plan, folders, strict=True):
        Run(folder).check(settings, resume=True)
    return folders


def file_name(data: str) -> str:
    return re.sub(r"[^\w.-]+", "-", Path(data).name)


def find(path: Path) -> list[Run]:
    """The run at `path`, or the runs of the study there."""
    runs = [Run(path)] if Run(path).has("config.json") else [Run(c.parent) for c in sorted(path.glob("*/config.json"))]
    if not runs:
        raise UserError(f"{path} is neither a run folder nor a study: give a folder that train.py wrote.")
    return runs


def latest() -> Path:
    """The run or study under ./runs that was trained last."""
    configs = [*HOME.glob("*/config.json"), *HOME.glob("*/*/config.json")]
    if not configs:
        raise UserError(f"There is no run under ./{HOME}: train one with train.py, or name a run folder.")
    files = [file for config in configs for file in (config, config.with_name(LOGS[0])) if file.exists()]
    return HOME / max(files, key=lambda file: file.stat().st_mtime_ns).relative_to(HOME).parts[0]


def fresh(name: str) -> Path:
    """A folder under ./runs that does not exist yet."""
    path, number = HOME / name, 1
    while path.exists():
        number += 1
        path = HOME / f"{name}.{number}"
    return path
