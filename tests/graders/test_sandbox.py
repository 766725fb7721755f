"""Every flood here ends by itself, so a broken guard fails a test and harms nothing."""

import os
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from agonlib.graders import sandbox

fcntl = pytest.importorskip("fcntl", reason="these limits need a POSIX system")
TROUBLE = sandbox.trouble()
needs_sandbox = pytest.mark.skipif(TROUBLE is not None, reason=f"no sandbox: {TROUBLE}")
either_way = pytest.mark.parametrize("sandboxed", [pytest.param(True, marks=needs_sandbox), False])


def attempt(action, sandboxed=True):
    program = f"import os, socket\ntry:\n    {action}\nexcept OSError:\n    print('refused')\nelse:\n    print('done')"
    return sandbox.run(program, "", 5, sandboxed).output.strip()


@either_way
@pytest.mark.parametrize(
    "program",
    [
        "print(open(0).read(), end='')",
        "print(input()); exit(); print('more')",
        "print(input()); quit(0)",
        "if __name__ == '__main__':\n    print(input())",
        "import os; os.write(1, os.read(0, os.fstat(0).st_size))",
        "import sys; sys.stdout.buffer.write(sys.stdin.buffer.readline())",
        "import sys; sys.stderr.write('x' * 10**6); print(input())",
        "with open('/dev/stdout', 'w') as out: out.write(open('/dev/stdin').read())",
        "import bisect, decimal, fractions, heapq, random, re; str(10**5000); print(input())",
        "from dataclasses import dataclass\n@dataclass\nclass A:\n    x: 'str'\nprint(A(input()).x)",
        "import functools, sys, threading\nsys.setrecursionlimit(10**6); threading.stack_size(1 << 29)\n"
        "f = functools.cache(lambda n: f(n - 1) if n else input())\n"
        "threading.Thread(target=lambda: print(f(400))).start()",
    ],
)
def test_contest_habits_work(program, sandboxed):
    assert sandbox.run(program, "héllo\n", 5, sandboxed) == sandbox.Result("héllo\n")


@either_way
@pytest.mark.parametrize(
    "program, fault",
    [
        ("exit(3)", "exited with status 3"),
        ("def", "exited with status 1"),
        ("\0\ud800", "exited with status 1"),
        ("import time\nwhile time.process_time() < 4: pass", "ran out of time"),
        (f"import mmap; mmap.mmap(-1, {sandbox.MEMORY})", "exited with status 1"),
        (f"try: print('x' * {2 * sandbox.OUTPUT})\nfinally: __import__('os')._exit(0)", "printed too much"),
    ],
)
def test_faults(program, fault, sandboxed):
    assert sandbox.run(program, "", 1, sandboxed).fault == fault


@either_way
def test_waiting_costs_no_cpu_time_but_meets_the_backstop(sandboxed, monkeypatch):
    assert sandbox.run("import time; time.sleep(1.2)", "", 1, sandboxed).fault is None
    monkeypatch.setattr(sandbox, "wall_seconds", lambda seconds: 0.1)
    assert sandbox.run("import time; time.sleep(20)", "", 1, sandboxed).fault == "ran out of time"


@either_way
def test_the_environment_stays_out(sandboxed, monkeypatch):
    monkeypatch.setenv("A_TOKEN", "hunter2")
    output = sandbox.run("import os; print(os.environ)", "", 5, sandboxed).output
    assert "PYTHONHASHSEED" in output and "hunter2" not in output


@needs_sandbox
@pytest.mark.parametrize("name", ["CPU", "AS", "FSIZE", "NPROC"])
def test_limits_cannot_be_raised(name):
    program = f"import resource as r\ntry: r.setrlimit(r.RLIMIT_{name}, (-1, -1))\nexcept ValueError: print('no')"
    assert sandbox.run(program, "", 5).output == "no\n"


@needs_sandbox
def test_each_program_has_its_own_few_processes():
    program = """
import os, time
started = 1
try:
    while started < 12:
        if os.fork() == 0:
            time.sleep(5), os._exit(0)
        started += 1
except OSError:
    time.sleep(0.3)
print(started)
"""
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda _: sandbox.run(program, "", 5), range(2)))
    assert results == [sandbox.Result(f"{sandbox.TASKS}\n")] * 2


@needs_sandbox
@pytest.mark.parametrize("ending", ["", "time.sleep(30)"])
def test_children_end_with_the_test(ending, tmp_path):
    # The child shares the lock on standard output, which is free again only once all who hold it are dead.
    program = f"import os, time\nif os.fork() == 0:\n    os.setsid(), time.sleep(30)\nprint('up', flush=True)\n{ending}"
    path = tmp_path / "output"
    with path.open("wb") as stdout:
        fcntl.flock(stdout, fcntl.LOCK_EX)
        (tmp_path / "input").touch()
        sandbox._supervise(sandbox._command(tmp_path / "input", 5, True), program, stdout, 1.5)
    with path.open() as again:
        assert again.read() == "up\n"
        for _ in range(100):
            try:
                fcntl.flock(again, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                time.sleep(0.1)
        else:
            pytest.fail("a child outlived its test")


@needs_sandbox
def test_no_files_of_the_user(tmp_path):
    secret = tmp_path / "secret"
    secret.write_text("hunter2")
    for action in [f"open({str(secret)!r}).read()", f"open({str(secret)!r}, 'a')", f"os.stat({__file__!r})"]:
        assert (attempt(action), attempt(action, sandboxed=False)) == ("refused", "done")


@needs_sandbox
def test_no_installed_packages_and_no_venv():
    packages = Path(os.__file__).resolve().with_name("site-packages")
    assert attempt(f"open(os.path.join({sys.prefix!r}, 'pyvenv.cfg'))") == "refused"
    assert attempt(f"os.stat({pytest.__file__!r})") == "refused"
    assert sandbox.run(f"import glob; print(glob.glob({str(packages / '*')!r}))", "", 5).output == "[]\n"


@needs_sandbox
def test_nothing_is_writable():
    program = "import os; print([p for p in ['/', '/dev', '/dev/shm', '/input', os.__file__] if os.access(p, os.W_OK)])"
    assert sandbox.run(program, "", 5).output == "[]\n"


@needs_sandbox
def test_no_network():
    with socket.create_server(("127.0.0.1", 0)) as server:
        action = f"socket.create_connection({server.getsockname()}, 5)"
        assert (attempt(action), attempt(action, sandboxed=False)) == ("refused", "done")
