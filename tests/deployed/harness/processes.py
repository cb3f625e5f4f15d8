"""Starts servers on loopback, and waits for what they do."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

ROOT = Path(__file__).resolve().parents[3]
SERVERS = ROOT / "infra/servers"
LOOPBACK = "127.0.0.1"
PATIENCE_SECONDS = 180

T = TypeVar("T")


def binary(name: str) -> Path:
    return Path(os.environ["ERPSYNC_TEST_BINARIES"]) / name


def wait_for(what: str, look: Callable[[], T | None], pause: float = 0.1) -> T:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := look()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause)
    return found


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def running(
    command: Sequence[object], log: Path, env: Mapping[str, str] | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    """Runs a program in the folder of its log, and kills it and its children at the end."""
    with log.open("ab") as output:
        process = subprocess.Popen(
            [str(word) for word in command],
            cwd=log.parent,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        if process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def serving(program: Path, folder: Path, *arguments: str) -> Iterator[str]:
    """Runs a server whose first argument is its port, and gives its URL."""
    port, log = free_port(), folder / f"{program.name}.log"
    with running([program, port, *arguments], log) as process:

        def listens() -> bool:
            assert process.poll() is None, f"{program.name} ended:\n{log.read_text()}"
            with socket.socket() as probe:
                return probe.connect_ex((LOOPBACK, port)) == 0

        wait_for(program.name, listens)
        yield f"http://{LOOPBACK}:{port}"
