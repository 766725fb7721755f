"""The data sets that have a name, and the files of each split of a folder or a hub id."""

import glob
import logging
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from shutil import copyfile
from tempfile import TemporaryDirectory

import huggingface_hub

from agonlib import hub
from agonlib.errors import UserError
from agonlib.problems.rows import Row, Unusable, one_line
from agonlib.problems.tables import SUFFIXES

EASY_RATING = 1200
SELECTED_BY = ("difficulty", "cf_rating")
YES_OR_NO = re.compile(r"\W*(?:text\w*\W+|math\w+\W+)?(?:yes|no|true|false)\W*", re.IGNORECASE)
CARD = "README.md"


def _number(row: Row, name: str) -> float:
    try:
        return float(row.cells[name] or 0)
    except (KeyError, TypeError, ValueError):
        raise UserError(f"{row.where}: this selection needs a number in '{name}'; use the original data set") from None


def _hard(row: Row) -> None:
    if _number(row, "difficulty") != 8:
        raise Unusable(row, "whose difficulty is not 8")
    if YES_OR_NO.fullmatch(str(row.cells.get("final_answer"))):
        raise Unusable(row, "with a yes/no or true/false answer")


def _easy(row: Row) -> None:
    if not 0 < _number(row, "cf_rating") <= EASY_RATING:
        raise Unusable(row, f"unrated or rated above {EASY_RATING}")


@dataclass(frozen=True)
class DataSet:
    hub_id: str
    subset: str | None = None
    select: Callable[[Row], None] | None = None  # raises Unusable for a row that does not belong
    pooled: bool = False  # its splits are not its authors', so we split it as we would the original file
    paper_sizes: bool = False


DATA_SETS = {
    "gsm8k": DataSet("openai/gsm8k"),
    "svamp": DataSet("ChilleD/SVAMP", pooled=True),
    "math500": DataSet("HuggingFaceH4/MATH-500"),
    "deepmath": DataSet("zwhe99/DeepMath-103K"),
    "deepmath-hard": DataSet("zwhe99/DeepMath-103K", select=_hard, paper_sizes=True),
    "codecontests": DataSet("deepmind/code_contests", select=_easy),
}
NAMES = tuple(DATA_SETS)


def named(source: str) -> DataSet | None:
    """The data set of `gsm8k` or `gsm8k:main`."""
    name, _, subset = source.partition(":")
    data = DATA_SETS.get(name.lower())
    return data and replace(data, subset=subset or None)


def of(source: str) -> DataSet | None:
    """None for one file."""
    path = Path(source).expanduser()
    if data := named(source):
        return data
    if path.is_dir():
        return DataSet(source)
    if path.is_file() or source.lower().endswith((*SUFFIXES, ".gz", ".xlsm", ".xls", ".ods", ".zip")):
        return None
    hub_id, _, subset = source.partition(":")
    return DataSet(hub_id, subset or None)


def files_by_split(data: DataSet) -> dict[str, list[str]]:
    folder = Path(data.hub_id).expanduser()
    if data.hub_id and folder.is_dir():
        return _laid_out(folder, data)
    mistyped_path = folder.parent.is_dir() and all(data.hub_id != known.hub_id for known in DATA_SETS.values())
    if mistyped_path or not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", data.hub_id):
        cure = f"check the path, or give a hub id (owner/name) or {', '.join(NAMES)}"
        raise UserError(f"{data.hub_id}: no such file or folder; {cure}")
    return _downloaded(data)


def _laid_out(folder: Path, data: DataSet) -> dict[str, list[str]]:
    """`datasets` knows the hub's layouts. We read the files ourselves, because it would turn 007 into 7."""
    import datasets

    location = str(folder.resolve())
    try:
        subsets = datasets.get_dataset_config_names(location)
        subset = data.subset or next((name for name in ("default", "main") if name in subsets), None)
        if subset not in subsets and (subset or len(subsets) > 1):
            raise UserError(
                f"{data.hub_id}: choose one of {', '.join(subsets)[:200]}, as in {data.hub_id}:{subsets[0]}"
            )
        with TemporaryDirectory() as unused:
            files = datasets.load_dataset_builder(location, subset, cache_dir=unused).config.data_files
        return {str(split): [str(path) for path in paths] for split, paths in files.items()}
    except UserError:
        raise
    except Exception as error:  # a bad card or layout raises errors of many kinds
        cure = "it needs files such as train.jsonl and test.jsonl; or name one file"
        raise UserError(f"{data.hub_id}: not laid out as a data set ({one_line(error)}); {cure}") from None


def _downloaded(data: DataSet) -> dict[str, list[str]]:
    """Only the subset's files. `datasets` picks them from the card and empty files of the same names."""
    folder = _snapshot(data.hub_id, [CARD])
    try:
        listed = huggingface_hub.get_cached_repo_tree(data.hub_id, repo_type="dataset", revision=folder.name)
    except huggingface_hub.errors.CachedRepoTreeNotFoundError:  # offline, with a copy that was downloaded whole
        return _laid_out(folder, data)
    with TemporaryDirectory() as temporary:
        outline = Path(temporary).resolve()
        for path in ((outline / file.path).resolve() for file in listed if file.path.endswith((*SUFFIXES, ".gz"))):
            if path.is_relative_to(outline):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.touch()
        if (folder / CARD).is_file():
            copyfile(folder / CARD, outline / CARD)
        files = _laid_out(outline, data)
    if not all(Path(path).is_relative_to(outline) for paths in files.values() for path in paths):
        raise UserError(f"{data.hub_id}: its card names files that are elsewhere; download them and give their folder")
    names = {split: [Path(path).relative_to(outline).as_posix() for path in paths] for split, paths in files.items()}
    _snapshot(data.hub_id, [glob.escape(name) for own in names.values() for name in own], folder.name)
    return {split: [str(folder / name) for name in own] for split, own in names.items()}


def _snapshot(hub_id: str, patterns: list[str], commit: str | None = None) -> Path:
    """The folder of the hub's cached copy, which also serves when the hub cannot be reached."""

    def get() -> str:
        return huggingface_hub.snapshot_download(hub_id, repo_type="dataset", revision=commit, allow_patterns=patterns)

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # it would warn of a missing card
    try:
        return Path(hub.fetch(hub_id, get))
    except Exception as error:  # the HTTP client's errors share no base with the hub's
        cause = one_line(error.__cause__ or error)  # the outer error only says that the cache lacks it
        cure = "check the id, the network and `hf auth login`, or download it and give its folder"
        raise hub.Unavailable(f"{hub_id}: cannot get it from the hub ({cause}); {cure}") from None
