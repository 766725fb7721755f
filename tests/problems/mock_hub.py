"""A Hugging Face hub on loopback, which serves the folders under its root as data sets."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

COMMIT = "c" * 40


class MockHub(ThreadingHTTPServer):
    def __init__(self, root):
        super().__init__(("127.0.0.1", 0), Handler)
        self.root, self.url = root, f"http://127.0.0.1:{self.server_port}"
        self.downloads = []  # the files that were sent
        self.busy = 0  # how many more questions about a data set get "too many requests"
        self.awake = threading.Event()  # while it is clear, every request stalls
        self.awake.set()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self.awake.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        """A client that has given up is no fault of ours."""


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_GET(self):
        hub = self.server
        hub.awake.wait()
        parts = unquote(urlsplit(self.path).path).removeprefix("/api").strip("/").split("/")
        if parts[0] != "datasets":
            return self.answer(200)
        folder, verb = hub.root.joinpath(*parts[1:3]), parts[3]
        if not folder.is_dir():
            return self.answer(404, X_Error_Code="RepoNotFound")
        if verb == "revision" and hub.busy:
            hub.busy -= 1
            return self.answer(429)
        if verb == "revision":
            return self.answer(200, json.dumps({"id": "/".join(parts[1:3]), "sha": COMMIT}).encode())
        if verb == "tree":
            files = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
            tree = [{"type": "file", "path": n, "size": p.stat().st_size, "oid": oid(p)} for n, p in files.items()]
            return self.answer(200, json.dumps(tree).encode())
        file = folder.joinpath(*parts[5:])
        if self.command == "GET":
            hub.downloads.append("/".join(parts[5:]))
        return self.answer(200, file.read_bytes(), ETag=f'"{oid(file)}"', X_Repo_Commit=COMMIT)

    do_HEAD = do_GET


def oid(file):
    return hashlib.sha1(str(file).encode()).hexdigest()
