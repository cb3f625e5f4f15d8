"""The program in a folder of its own, under caps on memory and time."""

import json
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

MIB = 1 << 20
MEMORY_CAP = 1024 * MIB
SECONDS_CAP = 120
SECRET = "open-sesame"

Json = Any


class Refused(Exception):
    """The program said no in an orderly way. The argument is what it said."""


class Broken(Exception):
    """It crashed, met a cap, or gave a wrong result."""


def expect(actual: object, wanted: object) -> None:
    if actual != wanted:
        raise Broken(f"expected {wanted!r:.200}, got {actual!r:.200}")


def compact(value: Json) -> str:
    return json.dumps(value, separators=(",", ":"))


def nested(levels: int, inner: Json = 1) -> Json:
    return nested(levels - 1, [inner]) if levels else inner


def padded(start: str, size: int, end: str) -> str:
    return start + "x" * (size - len(start) - len(end)) + end


class Trial:
    def __init__(self, program: str, folder: Path) -> None:
        self.program, self.folder = program, folder
        # The peak of all calls, and their time together.
        self.peak_mib = self.seconds = 0.0

    def _start(self, *arguments: str) -> "subprocess.Popen[str]":
        measured = [sys.executable, "-S", str(Path(__file__).with_name("peak.py")), "peak"]
        capped = ["prlimit", f"--data={MEMORY_CAP}", "timeout", "--signal=KILL", "--foreground", str(SECONDS_CAP)]
        command, pipe = [*measured, *capped, self.program, *arguments], subprocess.PIPE
        return subprocess.Popen(command, cwd=self.folder, stdin=pipe, stdout=pipe, stderr=pipe, text=True)

    def _finish(self, process: "subprocess.Popen[str]", began: float, given: str = "") -> tuple[str, str]:
        output, errors = process.communicate(given)
        self.seconds += time.monotonic() - began
        self.peak_mib = max(self.peak_mib, int((self.folder / "peak").read_text()) / 1024)
        if process.returncode not in (0, 1, 2, 3):
            raise Broken(f"it ended with {process.returncode}: {errors[-300:]}")
        return output, errors

    def call(self, *arguments: str, given: str = "", refusal: str = "") -> str:
        """Gives the output. A warning that holds `refusal` counts as one."""
        process = self._start(*arguments)
        output, errors = self._finish(process, time.monotonic(), given)
        if process.returncode or (refusal and refusal in errors + output):
            raise Refused(errors + output)
        return output

    def write(self, name: str, text: str) -> None:
        (self.folder / name).write_text(text)

    def activate(self, config: Json) -> None:
        """JSON is YAML too."""
        self.write("erpsync.yaml", config if isinstance(config, str) else compact({"version": 1, **config}))
        self.call("apply", "--activate")

    def rows(self) -> list[Json]:
        return [json.loads(line) for line in self.call("rows", "items").splitlines()]

    def post(self, path: str, body: str, token: str = SECRET) -> Json:
        """One request to a `serve` of its own."""
        began, serving = time.monotonic(), self._start("serve", "--listen", "127.0.0.1:0", "--json")
        try:
            assert serving.stdout
            printed = ""
            while not printed.endswith("}\n"):
                if not (line := serving.stdout.readline()):
                    raise Broken("`serve` did not start")
                printed += line
            connection = HTTPConnection(json.loads(printed)["url"].removeprefix("http://"), timeout=SECONDS_CAP)
            headers = {"authorization": f"Bearer {token}", "content-type": "application/json"}
            # A refusal may come before the whole body is sent.
            with suppress(ConnectionError):
                connection.request("POST", path, body, headers)
            response = connection.getresponse()
            answer = response.read().decode()
        finally:
            serving.terminate()
            self._finish(serving, began)
        if response.status >= 300:
            raise (Refused if response.status < 500 else Broken)(answer)
        return json.loads(answer)


@contextmanager
def service(
    reply: str | Callable[[str], str] = "{}",
    encode: Callable[[bytes], bytes] | None = None,
    keep: Callable[[bytes], Json] = json.loads,
) -> Iterator[tuple[str, list[Json]]]:
    """Answers with `reply`, which may depend on the path, compressed by `encode`.

    Gives its address, and what `keep` makes of the bodies that it gets.
    """
    received: list[Json] = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            body = (reply if isinstance(reply, str) else reply(self.path)).encode()
            body = encode(body) if encode else body
            self.send_response(200)
            self.send_header("content-length", str(len(body)))
            if encode:
                self.send_header("content-encoding", "gzip")
            self.end_headers()
            # The program need not read what it refuses.
            with suppress(ConnectionError):
                self.wfile.write(body)

        def do_PUT(self) -> None:
            received.append(keep(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_: object, **__: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", received
        finally:
            server.shutdown()


Attempt = Callable[[Trial, int], None]


@dataclass(frozen=True)
class Limit:
    name: str
    # The sizes that must work and must be refused. They differ by one, unless the limit cannot be met exactly.
    below: int
    above: int
    # What the refusal must say.
    saying: str
    attempt: Attempt
    # The most memory that either side may take.
    mib: int


LIMITS: list[Limit] = []


def limit(
    name: str, most: int, saying: str, above: int = 0, mib: int = MEMORY_CAP // MIB
) -> Callable[[Attempt], Attempt]:
    def register(attempt: Attempt) -> Attempt:
        LIMITS.append(Limit(name, most, above or most + 1, saying, attempt, mib))
        return attempt

    return register
