"""Find the header among the first lines of a CSV file or a sheet."""

from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest

from agonlib.errors import UserError
from agonlib.problems import advice
from agonlib.problems.columns import KNOWN, Columns, column

HEAD_LINES = 50  # the header is looked for in this many lines
Lines = Sequence[Sequence[str]]


def find(lines: Lines, columns: Columns) -> int | None:
    """The line with the most named columns, else the first with two known names and no sentence, else with one."""
    known = [len({key for key in map(column, line) if key in KNOWN and len(key) > 1}) for line in lines]
    found = [number for number, count in enumerate(known) if count]
    wordless = (n for n in found if known[n] > 1 and not any(len(x.split()) > 2 or "?" in x for x in lines[n]))
    plain = next(wordless, None)
    named = [(columns.count_named(line), _width(line) > 1) for line in lines]
    count, _ = best = max(named, default=(0, False))
    if count > 1 or (count and (plain is None or named.index(best) < plain)):  # one may be a cell of the data
        return named.index(best)
    return min(found, default=None) if plain is None else plain


def refusal(path: str, cause: str, tables: Sequence[Lines], columns: Columns) -> UserError:
    """`tables` are the sheets, or a file cut at each delimiter. Its header may be the first line of the usual width."""
    best, row = (False, 0, 0), {}
    for table in tables:
        lines = [line for line in table if _width(line)]
        for width, count in Counter(map(_width, lines)).items():
            if (score := (width > 1 and 3 * count >= len(lines), count, width)) > best:
                header, *rest = [line for line in lines if _width(line) >= width]
                pairs = zip_longest(header, rest[0] if rest else (), fillvalue="")
                best, row = score, {name.strip(): cell for name, cell in pairs if name.strip()}
    if not row:
        return UserError(f"{path}: {cause}, as it is empty; start it with a line such as question,answer")
    return advice.refusal(path, cause, columns, row, "add one such as question,answer, or ")


def _width(line: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in line)
