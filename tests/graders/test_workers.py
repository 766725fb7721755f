import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from agonlib.errors import UserError
from agonlib.graders.workers import Pool

ROOT = Path(__file__).resolve().parents[2]
JOBS = """
import os, sys, time

def self_test():
    print("a library that chatters")

def run(job):
    print("more chatter")
    if job == "spin":
        open(__file__ + ".busy", "w").close()
        sum(range(10**15))  # native code that never releases the interpreter lock
    if job == "grow":
        hoard = b"x" * 200 * 2**20
        time.sleep(60)
    if job == "crash":
        os._exit(1)
    if job == "raise":
        raise ValueError
    return os.getpid() if job == "pid" else job
"""


@pytest.fixture
def jobs(tmp_path, monkeypatch):
    (tmp_path / "jobs.py").write_text(JOBS)
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path


@pytest.fixture
def pool(jobs):
    pool = Pool("jobs", "run", seconds=1, megabytes=100, size=1)
    yield pool
    pool.close()


def test_a_worker_is_reused_and_silent(pool, capfd):
    assert pool.call("pid") == pool.call("pid") != os.getpid()
    assert pool.call("π\n\ud800") == "π\n\ud800"
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("job", ["spin", "grow", "crash"])
def test_a_worker_that_fails_is_killed_and_replaced(pool, job):
    if job == "grow":
        pool.seconds = 600  # only the memory cap can end it; left alone, it would return "grow"
    first = pool.call("pid")
    assert pool.call(job) is None
    assert not psutil.pid_exists(first)
    assert pool.call("next") == "next"


def test_an_exception_is_a_failure_but_keeps_the_worker(pool):
    first = pool.call("pid")
    assert (pool.call("raise"), pool.call("pid")) == (None, first)


def test_a_worker_that_died_while_idle_costs_no_answer(pool):
    pool.call("pid")
    pool.idle[0].process.kill()
    pool.idle[0].process.wait()
    assert pool.call("next") == "next"


@pytest.mark.parametrize(
    ("source", "cause"),
    [("import a_missing_library", "a_missing_library"), ("def self_test(): raise ValueError('2 is 3')", "2 is 3")],
)
def test_a_broken_install_is_named(pool, jobs, source, cause):
    (jobs / "jobs.py").write_text(source)
    with pytest.raises(UserError, match=f"{cause}.*pip install"):
        pool.call("pid")


@pytest.mark.parametrize("busy", [False, True])
def test_a_script_with_no_main_guard_runs_once_and_takes_its_worker_with_it(jobs, busy):
    (jobs / "script.py").write_text(f"""
import os, sys, threading, time
sys.path.append({str(ROOT)!r})
from agonlib.graders.workers import Pool
pool = Pool("jobs", "run", seconds=1, megabytes=100, size=1)
print(pool.call("pid"), flush=True)
if {busy}:
    threading.Thread(target=pool.call, args=["spin"]).start()
    while not os.path.exists({str(jobs / "jobs.py.busy")!r}):
        time.sleep(0.01)
os._exit(0)  # no chance to clean up
""")
    printed = subprocess.run([sys.executable, jobs / "script.py"], cwd=jobs.parent, capture_output=True, check=True)
    pid = int(printed.stdout)

    def alive():
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    for _ in range(600):
        if not alive():
            break
        time.sleep(0.05)
    assert not alive()
