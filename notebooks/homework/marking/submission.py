"""Read a file that a student handed in, as data. Its name, its metadata and its saved outputs count for nothing."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

LARGEST = 50 << 20
HEADING = re.compile(r"## (\d\.\d) ")
ANSWER = re.compile(r"\W*Your (?:answer to (\d\.\d)|(name)\b)[:.]?\**:?")


class Unreadable(Exception):
    """Its message is the row's status."""


@dataclass(frozen=True)
class Submission:
    code: list[str]
    prose: list[str]

    def student(self, sheet: "Submission") -> str:
        """The first line that was typed after "Your name:", beside it or below it."""
        lines = (line.strip("*_# \t") for line in self.written(sheet).get("name", "").split("\n"))
        return next(filter(None, lines), "")

    @property
    def functions(self) -> set[str]:
        return {name for cell in self.code for name in re.findall(r"^def (\w+)", cell, re.MULTILINE)}

    def written(self, sheet: "Submission") -> dict[str, str]:
        """For each question, the prose that the student added to the blank sheet under it. So too for "name"."""
        printed = {line.strip() for cell in sheet.prose for line in cell.split("\n")}
        sections: dict[str, list[str]] = {}
        section: list[str] = []
        for cell in self.prose:
            ours = False
            for line in [*cell.split("\n"), ""]:
                # A line with no words, such as a table's rule, belongs to whoever wrote the line before it.
                ours = line.strip() in printed and (ours or bool(re.search("[a-z]", line)))
                if start := ANSWER.match(line) or (HEADING.match(line) if ours else None):
                    section, line = sections.setdefault(start[start.lastindex or 0], []), line[start.end() :].strip()
                if not ours and cell not in sheet.prose:
                    section.append(line)
        return {number: re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip() for number, lines in sections.items()}


def read(path: Path) -> Submission:
    """nbformat would refuse or warn about harmless faults, such as a byte-order mark. A notebook is plain JSON."""
    try:
        if path.is_symlink() or not path.is_file():
            raise Unreadable("a link or a special file, which is not opened")
        if path.stat().st_size > LARGEST:
            raise Unreadable(f"larger than {LARGEST >> 20} MB: clear its outputs and save it again")
        cells = json.loads(path.read_bytes())["cells"]
        sources = [(cell["cell_type"], "".join(cell.get("source") or "").replace("\r\n", "\n")) for cell in cells]
    except OSError as error:
        raise Unreadable(f"cannot be opened: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise Unreadable("not a notebook in UTF-8: unpack an archive, or ask for the .ipynb file") from error
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise Unreadable("not a notebook, or a damaged one: ask for the .ipynb file") from error
    code, prose = ([text for kind, text in sources if (kind == "code") == wanted] for wanted in (True, False))
    return Submission(code, prose)
