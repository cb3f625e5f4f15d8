"""Gives an emulator's function URL another address on loopback.

MiniStack makes up names under Amazon's real domain, so they serve only as a `Host` header and are never looked up.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Lock, Thread
from urllib.parse import urlsplit

from .processes import LOOPBACK
from .web import request

SET_BY_EACH_HOP = {"connection", "content-length", "host", "transfer-encoding"}
# Under a browser's requests, its emulator now and then gives this in place of the function's answer.
FAILURE_OF_CARGO_LAMBDA = b'{"type":"https://httpstatuses.com/500"'


@contextmanager
def forwarding(
    function_url: str,
    emulator_url: str,
    before_each: Callable[[Mapping[str, str], bytes], None] = lambda *_: None,
    one_at_a_time: bool = False,
) -> Iterator[str]:
    """Gives the function's URL with loopback in place of its host."""
    function = urlsplit(function_url)
    turn = Lock() if one_at_a_time else nullcontext()

    class Handler(BaseHTTPRequestHandler):
        def forward(self) -> None:
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            headers = {name: value for name, value in self.headers.items() if name.lower() not in SET_BY_EACH_HOP}
            before_each(headers, body)
            for _ in range(3 if self.command == "GET" else 1):
                with turn:
                    reply = request(self.command, emulator_url + self.path, body, {**headers, "Host": function.netloc})
                if not (reply.status == 500 and reply.body.startswith(FAILURE_OF_CARGO_LAMBDA)):
                    break
            self.send_response_only(reply.status)
            for name in reply.headers.keys() - SET_BY_EACH_HOP:
                self.send_header(name, reply.headers[name])
            self.send_header("content-length", str(len(reply.body)))
            self.end_headers()
            self.wfile.write(reply.body)

        do_GET = do_POST = do_PUT = do_DELETE = forward

    with ThreadingHTTPServer((LOOPBACK, 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://{LOOPBACK}:{server.server_port}{function.path}"
        finally:
            server.shutdown()
