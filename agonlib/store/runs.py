"""The run folder, format version 4 (docs/reference.md). Reading one needs no torch."""

import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import asdict, fields, replace
from importlib import metadata
from pathlib import Path
from statistics import fmean
from typing import Any

import agonlib
from agonlib import plugins
from agonlib.errors import UserError
from agonlib.prompts import Prompts
from agonlib.settings import Settings
from agonlib.store import digests, migrations
from agonlib.task import Task

FORMAT = 4  # 1 had no digests, 2 had hooks and no prompts, and 3 no --columns, --bonus or --format-reward
HOME = Path("runs")
CHECKPOINT = "checkpoint.safetensors"
BEST = "best.safetensors"
ORDER = "study.json"
LOGS = ("metrics.jsonl", "transcripts.jsonl", "duels.jsonl")
LIBRARIES = ("torch", "transformers", "peft", "bitsandbytes", "latex2sympy2_extended")
# On resuming. The data is compared by its content instead.
MAY_CHANGE = ("save_every", "unsafe_code", "decoder", "data", "columns", "eval_every", "log", "keep_duels")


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
        return digests.check_record(self.path / name, saved, self.has_digests) if _sealed(name) else saved

    def write(self, name: str, content: Any, indent: int | None = None) -> None:
        content = digests.seal_record(content) if _sealed(name) else content
        text = json.dumps(content, indent=indent, separators=None if indent else (",", ":"))
        write_atomically(self.path / name, f"{text}\n".encode())

    def lines(self, name: str) -> list[dict[str, Any]]:
        return [record for record, _ in self._records(name)]

    def _records(self, name: str) -> Iterator[tuple[dict[str, Any], int]]:
        """The whole lines of a log, each with its size. A last one that a kill cut short is not there yet."""
        if not self.has(name):
            return
        with (self.path / name).open("rb") as file:
            for line in filter(lambda line: line.endswith(b"\n"), file):
                try:
                    record = json.loads(line)
                    if name in LOGS and not (isinstance(record, dict) and "step" in record):
                        raise ValueError("it names no step")
                except ValueError as error:
                    damaged = f"{self.path / name} has a damaged line ({error})"
                    raise UserError(f"{damaged}: restore it, or train again.") from error
                yield record, len(line)

    def append(self, name: str, records: Iterable[dict[str, Any]]) -> None:
        with (self.path / name).open("ab") as file:
            file.write("".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records).encode())
            file.flush()
            os.fsync(file.fileno())  # a checkpoint must never be ahead of the logs

    def rewind(self, step: int) -> None:
        """Drop from the logs what came after the checkpoint: those steps are about to be played again."""
        for name in filter(self.has, LOGS):
            os.truncate(self.path / name, sum(size for record, size in self._records(name) if record["step"] < step))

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
    def has_digests(self) -> bool:
        """A folder of format 1 stays one when it is resumed: only its new files have digests."""
        return self.has("config.json") and self.config["format_version"] > 1

    @property
    def settings(self) -> Settings:
        saved = self.config["settings"]  # a setting that is newer than the run takes its default
        saved = saved | {"columns": tuple(saved.get("columns", ()))}
        return Settings(**{field.name: saved[field.name] for field in fields(Settings) if field.name in saved})

    def prompted(self, task: Task) -> Task:
        """The task with the prompts that this run was trained with, unless it brings others."""
        saved = Prompts(**self.config["prompts"])
        if self.settings.judge:
            task = self.with_its_turns(task)
        return replace(task, prompts=saved) if task.prompts in (None, saved) else task.asking()

    def with_its_turns(self, task: Task) -> Task:
        """With the system prompt and the earlier turns that all of this run's problems had."""
        return replace(task, before=task.before or tuple(map(tuple, self.config.get("wording", {}).get("before", ()))))

    def best_step(self, done: int) -> int | None:
        """Of the steps up to `done`, the one with the highest validation score. Among equals, the latest."""
        saved = self.read("validation.json") if self.has("validation.json") else {"steps": {}}
        scores = {step: fmean(map(int, marks["pass@1"])) for step, marks in saved["steps"].items()}
        scores |= {step: fmean(partial) for step, partial in saved.get("scores", {}).items()} | saved.get("rewards", {})
        return max(((score, int(step)) for step, score in scores.items() if int(step) <= done), default=(0, None))[1]

    @property
    def finished(self) -> bool:
        return self.has("outcomes.json")

    def begin(self, settings: Settings, facts: dict[str, Any]) -> None:
        """Write the config of a new run."""
        versions = {"agon": agonlib.__version__} | {name: metadata.version(name) for name in LIBRARIES}
        config = {"format_version": FORMAT, "settings": asdict(settings), **facts, "versions": versions}
        self.write("config.json", config, indent=1)
        for name, now in plugins.digests(settings).items():
            if now.items() <= facts["files"].get(name, {}).items():
                copy = plugins.existing(getattr(settings, name)).read_bytes()
                write_atomically(self.path / f"{name}.py", copy)  # to restore it from; never run


def is_study(path: Path) -> bool:
    return not Run(path).has("config.json") and any(path.glob("*/config.json"))


def find(path: Path) -> list[Run]:
    """The run at `path`, or the runs of the study there, a sweep's in its order."""
    runs = [Run(path)] if Run(path).has("config.json") else [Run(c.parent) for c in sorted(path.glob("*/config.json"))]
    if not runs:
        raise UserError(f"{path} is neither a run folder nor a study: give a folder that train.py wrote.")
    order = Run(path).read(ORDER) if Run(path).has(ORDER) else []
    return sorted(runs, key=lambda run: order.index(run.path.name) if run.path.name in order else len(order))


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
