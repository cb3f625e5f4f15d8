"""HTTP that follows no redirect and uses no proxy."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection
from urllib.parse import urlsplit

from .processes import LOOPBACK, PATIENCE_SECONDS


@dataclass
class Reply:
    status: int
    headers: dict[str, str]
    body: bytes


def request(method: str, url: str, body: bytes = b"", headers: Mapping[str, str] | None = None) -> Reply:
    parts = urlsplit(url)
    assert parts.hostname == LOOPBACK, f"{url} is not on loopback"
    with closing(HTTPConnection(parts.netloc, timeout=PATIENCE_SECONDS)) as connection:
        connection.request(method, parts._replace(scheme="", netloc="").geturl(), body, dict(headers or {}))
        reply = connection.getresponse()
        return Reply(reply.status, {name.lower(): value for name, value in reply.getheaders()}, reply.read())
