"""A row of any file, the text in its cells, and the account of what was left out or changed."""

import ast
import json
import re
import unicodedata
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

from agonlib.errors import UserError
from agonlib.problems import advice
from agonlib.problems.columns import Columns, Layout, column

MAX_FIELD = 1_000_000  # characters in a problem, an answer or a response


@dataclass(frozen=True)
class Row:
    where: str  # "problems.csv, line 7"
    cells: dict[str, Any]  # only the columns that may be read, under the layout's keys
    record: dict[str, Any]  # all the columns, under the file's names
    columns: Columns
    layout: Layout
    delimiter: str = ""  # a CSV's hints at how its author writes numbers
    folder: Path = Path()  # of the file, where the row names a picture

    def keys(self, role: str) -> tuple[str, ...]:
        return self.layout.roles[role]

    def named(self, role: str) -> bool:
        """Has the user said which column has this role, or that none has?"""
        return role in self.columns.values

    def name(self, key: str) -> str:
        """As the file spells it."""
        return next((name for name, own in self.layout.keys.items() if own == key), key)

    def flag(self, **changes: str) -> str:
        return advice.flag(self.columns, self.record, **changes)


class Numeral(str):
    """A number, kept as it was typed. As floats, 1.10 and a 30-digit integer would change."""


class Unusable(UserError):
    """A row that is clear but cannot be trained on. Loading leaves it out and counts it."""

    def __init__(self, row: Row, reason: str, cure: str = "mend or remove the row") -> None:
        super().__init__(f"{row.where}: a row {reason}; {cure}")
        self.reason, self.cure = reason, cure


class Tally:
    """Counts what the user should hear of, and remembers where each thing happened."""

    def __init__(self, sees: Callable[[], bool] = lambda: False, keeps_columns: bool = True) -> None:
        self.sees = sees  # is the model one that can be shown pictures? Asked only where a row has one.
        self.keeps_columns = keeps_columns  # may a user's function read the whole row?
        self.counts: Counter[str] = Counter()
        self.first: dict[str, str] = {}
        self.places: dict[str, list[str]] = defaultdict(list)
        self.unused: dict[str, None] = {}  # names of columns, in the order met

    def add(self, what: str, where: str, count: int = 1) -> None:
        self.counts[what] += count
        self.first.setdefault(what, where)
        self.places[what].append(where)

    def notes(self) -> list[str]:
        return [f"{what}: {count:,} (first: {self.first[what]})" for what, count in self.counts.items()]

    def unshown(self) -> list[str]:
        cure = "to show one, add --columns show=NAME"
        return [f"The model is not shown the columns {advice.listed(self.unused)} ({cure})"] if self.unused else []


def one_line(error: BaseException) -> str:
    return " ".join(str(error).split())[:200] or type(error).__name__


def filled(value: Any) -> bool:
    return bool(value.strip()) if isinstance(value, str) else value not in (None, [], {})


def make_row(where: str, pairs: Collection[tuple[str, Any]], columns: Columns) -> Row:
    record = dict(pairs)
    row = Row(where, {}, record, columns, columns.layout(record))
    for name, value in pairs:
        if columns.sample.get(name) in (None, ""):
            columns.sample[name] = value
        if (key := row.layout.keys.get(name)) is not None and row.cells.setdefault(key, value) != value:
            role = next((role for role, keys in row.layout.roles.items() if key in keys), None)
            choose = (
                f", or choose with {row.flag(**{role: advice.typed(name)})}" if role and row.name(key) != name else ""
            )
            raise UserError(f"{where}: two columns are named '{key}' and they differ; rename or remove one{choose}")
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


def parts_of(value: Any) -> Any:
    """As `nested`, and also a list of texts as numpy prints it, which Python would join into one."""
    if isinstance(value, str) and re.fullmatch(r"\[(?:'[^']*'\s+)+'[^']*'\]", value):
        return re.findall(r"'([^']*)'", value)
    return nested(value, r"\s*[\[{]")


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


def flat(row: Row, name: str, value: Any, depth: int = 0) -> str:
    """Paragraphs in a list, or a table as a list of rows, as lines of text."""
    if not isinstance(value, list | dict):
        return tidy(row, name, value)
    if depth == 4:
        raise Unusable(row, f"whose '{name}' is nested over 4 deep", "write it as text")
    pairs = value.items() if isinstance(value, dict) else ((None, part) for part in value)
    parts = [(f"{tidy(row, name, key)}: " if key else "") + flat(row, name, part, depth + 1) for key, part in pairs]
    cells = depth and not any(
        isinstance(part, list | dict) for part in (value.values() if isinstance(value, dict) else value)
    )
    return tidy(row, name, (" | " if cells else "\n").join(parts))
