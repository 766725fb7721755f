"""Tell a damaged file from a sound one, by SHA-256. A full disk or a bad copy can leave zeros that still parse."""

import hashlib
import json
from pathlib import Path
from typing import Any

from agonlib.errors import UserError

KEY = "digest"
SIZE = 32  # bytes


def _hex(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _damaged(path: Path, cure: str) -> UserError:
    return UserError(f"{path} is damaged (it does not match its digest): restore it, or {cure}.")


def seal_tensors(content: bytes) -> bytes:
    """Fill in a safetensors file's last tensor, of SIZE bytes, with the digest of all that comes before it."""
    return content[:-SIZE] + hashlib.sha256(memoryview(content)[:-SIZE]).digest()


def check_tensors(path: Path, content: bytes, required: bool = False) -> None:
    header = content[8 : 8 + int.from_bytes(content[:8], "little")]
    sealed = required or f'"{KEY}"'.encode() in header
    if sealed and hashlib.sha256(memoryview(content)[:-SIZE]).digest() != content[-SIZE:]:
        raise _damaged(
            path,
            "delete it" if path.parent.name == "snapshots" or path.stem == "best" else "train again in another folder",
        )


def seal_record(record: dict[str, Any]) -> dict[str, Any]:
    return record | {KEY: _hex(json.dumps(record).encode())}


def check_record(path: Path, saved: Any, required: bool) -> dict[str, Any]:
    """The record without its digest."""
    record = {key: value for key, value in saved.items() if key != KEY} if isinstance(saved, dict) else {}
    if not record or ((required or KEY in saved) and saved.get(KEY) != seal_record(record)[KEY]):
        raise _damaged(path, "delete it, and train.py --resume scores the run again")
    return record


def beside(path: Path) -> Path:
    """Where the digest of a file lives that other programs read, and that must stay as they expect it."""
    return path.with_suffix(".sha256")


def line(path: Path, content: bytes) -> bytes:
    return f"{_hex(content)}  {path.name}\n".encode()  # as sha256sum writes it


def check_beside(path: Path) -> None:
    if beside(path).is_file() and beside(path).read_bytes().split() != line(path, path.read_bytes()).split():
        raise _damaged(path, "delete it and outcomes.json, and train.py --resume writes both again")
