"""A shop that takes every record after a fixed time, and does nothing else.

The sandbox's shop adds milliseconds of its own on two busy cores, which would count against the client.
"""

import asyncio
import re
import threading
import time
from dataclasses import dataclass, field
from typing import cast

ANSWER = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: 2\r\n\r\n{}"
CONTENT_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)
# The event loop rounds its waits up to whole milliseconds.
MEAN_ROUNDING_SECONDS = 0.0005


@dataclass
class Seen:
    arrivals: list[float] = field(default_factory=list)
    answers: list[float] = field(default_factory=list)
    request_lines: set[bytes] = field(default_factory=set)
    most_at_once: int = 0

    def seconds(self) -> float:
        return self.answers[-1] - self.arrivals[0]

    def mean_ms(self) -> float:
        return (sum(self.answers) - sum(self.arrivals)) / len(self.answers) * 1000


class Shop:
    """Serves on loopback until the process ends."""

    def __init__(self, latency_ms: float) -> None:
        self.wait = latency_ms / 1000 - MEAN_ROUNDING_SECONDS
        self.seen = Seen()
        self.loop = asyncio.new_event_loop()
        server = self.loop.run_until_complete(self.loop.create_server(lambda: Connection(self), "127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        threading.Thread(target=self.loop.run_forever, daemon=True).start()

    def take_seen(self) -> Seen:
        seen, self.seen = self.seen, Seen()
        return seen


class Connection(asyncio.Protocol):
    def __init__(self, shop: Shop) -> None:
        self.shop = shop
        self.received = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self.received += data
        head, _, body = self.received.partition(b"\r\n\r\n")
        length = CONTENT_LENGTH.search(head)
        if length and body and len(body) == int(length[1]):
            self.received, seen = b"", self.shop.seen
            seen.arrivals.append(time.monotonic())
            seen.request_lines.add(head.partition(b"\r\n")[0])
            seen.most_at_once = max(seen.most_at_once, len(seen.arrivals) - len(seen.answers))
            self.shop.loop.call_later(self.shop.wait, self.answer)

    def answer(self) -> None:
        self.shop.seen.answers.append(time.monotonic())
        self.transport.write(ANSWER)
