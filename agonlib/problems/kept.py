"""Keep whole rows for a user's functions. Long ones wait on the disk, since most of their text is never asked for."""

import marshal
import mmap
import tempfile
import weakref
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import IO, Any

from agonlib.problems.rows import as_json

SHORT = 2000  # bytes of a row that always stays in memory
ROOM = 32 * 2**20  # bytes of longer rows that do


class Shelf:
    def __init__(self) -> None:
        self.room = ROOM

    @cached_property
    def file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as any of its rows
        weakref.finalize(self, file.close)
        return file

    def keep(self, record: dict[str, Any]) -> Mapping[str, Any]:
        row = as_json(record)
        size = len(packed := marshal.dumps(row))
        self.room -= size if size > SHORT else 0
        if size <= SHORT or self.room >= 0:
            return row
        start = self.file.tell()
        self.file.write(packed)
        self.file.flush()
        return Shelved(self, start, size)

    def read(self, start: int, size: int) -> dict[str, Any]:
        # A map of its own has no position for threads or forked graders to share.
        with mmap.mmap(self.file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return marshal.loads(content[start : start + size])


class Shelved(Mapping[str, Any]):
    """A row on the disk. It prints as a dict does, and a copy or a pickle of it is one."""

    def __init__(self, shelf: Shelf, start: int, size: int) -> None:
        self.shelf, self.start, self.size = shelf, start, size

    def copy(self) -> dict[str, Any]:
        return self.shelf.read(self.start, self.size)

    def __getitem__(self, name: str) -> Any:
        return self.copy()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.copy())

    def __len__(self) -> int:
        return len(self.copy())

    def __repr__(self) -> str:
        return repr(self.copy())

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (self.copy(),)
