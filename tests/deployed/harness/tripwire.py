"""Stands between the functions and LocalStack, to stop a worker at one call."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Event
from typing import Any

from .forwarder import forwarding


@dataclass
class Tripwire:
    url: str
    # The bodies of the operation's calls so far.
    calls: list[Any]


@contextmanager
def holding_back(operation: str, nth: int, endpoint: str) -> Iterator[Tripwire]:
    """Passes on every call at once, but for the nth of an operation."""
    calls: list[Any] = []
    ended = Event()

    def hold(headers: Mapping[str, str], body: bytes) -> None:
        if any(name.lower() == "x-amz-target" and value.endswith(f".{operation}") for name, value in headers.items()):
            calls.append(json.loads(body))
            if len(calls) == nth:
                ended.wait()

    with forwarding(endpoint, endpoint, before_each=hold) as url:
        try:
            yield Tripwire(url, calls)
        finally:
            ended.set()
