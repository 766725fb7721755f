"""A row of any file, the text in its cells, and the account of what was left out or changed."""

import ast
import json
import re
import unicodedata
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from pathlib import Path
from typing import Any

from agonlib.errors import UserError

MAX_FIELD = 1_000_000  # characters in a problem, an answer or a response
HEAD_LINES = 50  # the header is looked for in this many lines


@dataclass(frozen=True)
class Row:
    where: str  # "problems.csv, line 7"
    cells: dict[str, Any]  # only the wanted columns, named as `column` names them
    record: dict[str, Any]  # all the columns, under the file's names
    delimiter: str = ""  # a CSV's hints at how its author writes numbers
    folder: Path = Path()  # of the file, where the row names a picture


class Numeral(str):
    """A number, kept as it was typed. As floats, 1.10 and a 30-digit integer would change."""


class Unusable(UserError):
    """A row that is clear but cannot be trained on. Loading leaves it out and counts it."""

    def __init__(self, row: Row, reason: str, cure: str = "mend or remove the row") -> None:
        super().__init__(f"{row.where}: a row {reason}; {cure}")
        self.reason, self.cure = reason, cure


class Tally:
    """Counts what the user should hear of, and remembers where each thing happened."""

    def __init__(self, sees: Callable[[], bool] = lambda: False) -> None:
        self.sees = sees  # is the model one that can be shown pictures? Asked only where a row has one.
        self.keeps_columns = True  # not for a named data set, whose worked solutions would take gigabytes
        self.counts: Counter[str] = Counter()
        self.first: dict[str, str] = {}
        self.places: dict[str, list[str]] = defaultdict(list)
        self.unused: dict[str, None] = {}  # names of columns, in the order met

    def add(self, what: str, where: str, count: int = 1) -> None:
        self.counts[what] += count
        self.first.setdefault(what, where)
        self.places[what].append(where)

    def notes(self) -> list[str]:
        notes = [f"{what}: {count:,} (first: {self.first[what]})" for what, count in self.counts.items()]
        if names := ", ".join(repr(name[:60]) for name in self.unused):
            notes.append(f"The model is not shown the columns {names} (to show one, name it 'context')")
        return notes


@lru_cache(maxsize=1024)
def column(name: str) -> str:
    """One spelling for "Final Answer", "finalAnswer" and "FINAL_ANSWER:"."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", "_", unicodedata.normalize("NFKC", name)).strip("_").lower()


def one_line(error: BaseException) -> str:
    return " ".join(str(error).split())[:200] or type(error).__name__


def filled(value: Any) -> bool:
    return bool(value.strip()) if isinstance(value, str) else value not in (None, [], {})


def make_row(where: str, pairs: Iterable[tuple[str, Any]], wanted: Collection[str], tally: Tally) -> Row:
    row = Row(where, {}, {})
    for name, value in pairs:
        row.record[name] = value
        if (key := column(name)) not in wanted:
            if name not in tally.unused and filled(value):
                tally.unused[name] = None
        elif row.cells.setdefault(key, value) != value:
            raise UserError(f"{where}: two columns are named '{key}' and they differ; rename or remove one")
    return row


def as_json(value: Any) -> Any:
    """A value as a reward function expects it: numbers are numbers again, and a picture's bytes are left behind."""
    if isinstance(value, dict):
        return {name: as_json(part) for name, part in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(part) for part in value]
    if isinstance(value, Numeral):  # Python refuses to read a longer integer
        return int(value) if value.lstrip("-").isdigit() and len(value) < 4000 else float(value)
    if isinstance(value, bytes | None):
        return None
    return value if isinstance(value, int | float) else str(value)


def find_header(lines: Sequence[Sequence[str]], wanted: Collection[str]) -> int | None:
    """The first line with two known column names and no sentence, else the first with a known name."""
    known = [len({key for key in map(column, line) if key in wanted and len(key) > 1}) for line in lines]
    found = [number for number, count in enumerate(known) if count]
    plain = (n for n in found if known[n] > 1 and not any(len(x.split()) > 2 or "?" in x for x in lines[n]))
    return next(plain, min(found, default=None))


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    for name, value in pairs if len(found) < len(pairs) else ():
        if found[name] != value:
            raise ValueError(f"the key {name!r} has two values")
    return found


# NaN is how pandas writes an empty cell.
JSON = json.JSONDecoder(
    parse_float=Numeral,
    parse_int=Numeral,
    parse_constant=lambda word: None if word == "NaN" else word,
    object_pairs_hook=_unique,
    strict=False,
)


def nested(value: Any, start: str = r"""\s*(?:\[\s*[\[{]|\{\s*["'])""") -> Any:
    """A CSV cell holds a list or an object as JSON, or as Python printed it. `start` is how such text begins."""
    if isinstance(value, str) and re.match(start, value):
        with warnings.catch_warnings(action="ignore"):
            for parse in (JSON.decode, ast.literal_eval):
                try:
                    value = parse(value.strip())
                    break
                except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
                    continue
    return {column(str(name)): cell for name, cell in value.items()} if isinstance(value, dict) else value


def whole(text: str) -> str:
    """JSON can hold half of an emoji, which no tokeniser takes."""
    return text if text.isascii() else re.sub("[\ud800-\udfff]", "\ufffd", text)


def as_text(row: Row, name: str, value: Any) -> str:
    if value is None:
        return ""
    if not isinstance(value, str | int | float | Decimal):
        raise UserError(f"{row.where}: '{name}' holds a {type(value).__name__}; write it as one piece of text")
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if len(text) > MAX_FIELD:
        raise UserError(f"{row.where}: '{name}' is over the limit of {MAX_FIELD:,} characters; shorten it")
    return whole(text)


def tidy(row: Row, name: str, value: Any) -> str:
    return unicodedata.normalize("NFC", as_text(row, name, value)).replace("\xa0", " ").replace("\u202f", " ").strip()
