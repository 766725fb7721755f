"""Text that no run asks for stays out of memory, and a user's functions can still read it."""

import copy
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
from saving import write

from agonlib.problems import kept, sources, tables, tasks
from agonlib.settings import Settings


@pytest.fixture(autouse=True)
def little_room(monkeypatch):
    monkeypatch.setattr(kept, "ROOM", 50_000)
    monkeypatch.setattr(tables, "BLOCK", 2**16)


def rows(count):
    return [{"question": f"Q{n}?", "answer": str(n), "trace": f"{n:09} " * 2000} for n in range(count)]


@pytest.mark.parametrize("suffix", [".jsonl", ".csv", ".parquet"])
@pytest.mark.parametrize("keeps", [True, False])
def test_unused_text_is_not_held(tmp_path, suffix, keeps):
    def read(path):
        return (tasks.load_task(path) if keeps else tasks.task_of(Settings(data=path))).splits.everything

    read(write(tmp_path / f"few{suffix}", rows(3)))  # libraries load now
    path = write(tmp_path / f"a{suffix}", table := rows(1000))
    tracemalloc.start()
    try:
        problems, peak = read(path), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(problems) == 1000 and peak < 1000 * 20_000 / 3
    assert all(problem.columns == (table[int(problem.answer)] if keeps else {}) for problem in problems)


def test_a_row_on_the_disk_serves_as_a_dict_does_from_any_thread(tmp_path):
    table = [row | {"extra": {"weight": 0.5, "tags": ["é\ud83d", None, 7]}} for row in rows(40)]
    problems = sources.read_questions(path := write(tmp_path / "a.jsonl", table))
    write(tmp_path / "a.jsonl", rows(1))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda problem: dict(problem.columns), problems)) == table
    last = problems[-1].columns
    assert isinstance(last, kept.Shelved) and repr(last) == repr(table[-1]) and last.get(path) is None
    assert copy.deepcopy(last) == pickle.loads(pickle.dumps(last)) == table[-1] and type(copy.deepcopy(last)) is dict


def test_an_arm_of_the_users_can_read_the_row(tmp_path):
    settings = Settings(data=write(tmp_path / "a.jsonl", rows(1)), arm="mine.py:harsh")
    assert tasks.task_of(settings).splits.train[0].columns == rows(1)[0]
