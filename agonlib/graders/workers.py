"""Call a function in child processes that can be killed, with caps on time and memory.

A worker is a fresh interpreter that exchanges JSON lines with us. Unlike `multiprocessing`, that needs no fork,
no signal and no main guard, and it never imports the caller's script (and with it torch) a second time.
"""

import atexit
import contextlib
import faulthandler
import importlib
import json
import os
import queue
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any

import psutil

from agonlib.errors import UserError

START_SECONDS = 120  # importing sympy from a cold network disk is slow
BOOT = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]); "
    "from agonlib.graders.workers import serve; serve(sys.argv[2], sys.argv[3], float(sys.argv[4]))"
)


def serve(module_name: str, function_name: str, seconds: float) -> None:
    """The worker's side. It ends when its input closes, as happens however the parent dies."""
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # a library that prints must not corrupt the replies

    def reply(**message: Any) -> None:
        print(json.dumps(message), file=replies, flush=True)

    try:
        module = importlib.import_module(module_name)
        module.self_test()
        function = getattr(module, function_name)
    except Exception as error:
        return reply(error=" ".join(f"{type(error).__name__}: {error}".split()))
    reply(pid=os.getpid())
    for line in sys.stdin:
        # This watchdog needs no interpreter lock, so it ends even an orphan that is deep in native arithmetic.
        faulthandler.dump_traceback_later(seconds + 1, exit=True)
        try:
            reply(result=function(*json.loads(line)))
        except Exception:
            reply(result=None)
        faulthandler.cancel_dump_traceback_later()


class Worker:
    def __init__(self, module: str, function: str, seconds: float) -> None:
        root = str(Path(__file__).resolve().parents[2])
        path = [str(entry) for entry in sys.path if entry]
        path = path if root in path else [root, *path]
        self.replies: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        self.interpreter: psutil.Process | None = None
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", BOOT, json.dumps(path), module, function, str(seconds)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # Ctrl-C is the parent's to handle
        )
        threading.Thread(target=self.listen, daemon=True).start()
        hello = self.receive(START_SECONDS)
        if "pid" not in hello:
            self.kill()
            raise UserError(
                f"The grader's worker ({module}) did not start: {hello['error']}. "
                "Reinstall with `pip install -r requirements.txt`."
            )
        # In a Windows virtual environment, the process that we started is only a launcher.
        self.interpreter = psutil.Process(hello["pid"])

    def listen(self) -> None:
        """A thread reads for us, because Windows cannot wait on a pipe with a timeout."""
        assert self.process.stdout
        with self.process.stdout as lines:
            for line in lines:
                with contextlib.suppress(ValueError):  # a site's start-up script may print
                    self.replies.put(dict(json.loads(line)))
        self.replies.put({"error": "it exited"})

    def receive(self, seconds: float, megabytes: float = float("inf")) -> dict[str, Any]:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            with contextlib.suppress(queue.Empty):
                return self.replies.get(timeout=0.02)
            with contextlib.suppress(psutil.Error):
                if self.interpreter and self.interpreter.memory_info().rss > megabytes * 2**20:
                    return {"error": "it ran out of memory"}
        return {"error": "it ran out of time"}

    def send(self, arguments: tuple[Any, ...]) -> None:
        assert self.process.stdin
        with contextlib.suppress(OSError):  # `receive` reports a worker that has died
            self.process.stdin.write(json.dumps(arguments).encode() + b"\n")
            self.process.stdin.flush()

    def kill(self) -> None:
        assert self.process.stdin
        if self.interpreter:
            with contextlib.suppress(psutil.Error):
                self.interpreter.kill()
        self.process.kill()
        self.process.wait()
        with contextlib.suppress(OSError):
            self.process.stdin.close()


class Pool:
    """Up to `size` workers, started when needed and reused. `module` must also have a `self_test()`."""

    def __init__(self, module: str, function: str, seconds: float, megabytes: float, size: int) -> None:
        self.module, self.function, self.seconds, self.megabytes = module, function, seconds, megabytes
        self.slots = threading.Semaphore(size)
        self.idle: list[Worker] = []  # pop and append are atomic
        atexit.register(self.close)

    def take(self) -> Worker:
        with contextlib.suppress(IndexError):
            while (worker := self.idle.pop()).process.poll() is not None:
                worker.kill()
            return worker
        return Worker(self.module, self.function, self.seconds)

    def call(self, *arguments: Any) -> Any:
        """The function's result, or None if it raised, crashed or passed a cap. Safe to call from any thread."""
        with self.slots:
            worker, reply = self.take(), {}
            try:
                worker.send(arguments)
                reply = worker.receive(self.seconds, self.megabytes)
            finally:
                if "result" in reply:
                    self.idle.append(worker)
                else:
                    worker.kill()
            return reply.get("result")

    def close(self) -> None:
        while self.idle:
            self.idle.pop().kill()
