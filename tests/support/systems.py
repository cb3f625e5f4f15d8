"""A small ERP with two companies, and a shop, on one port. Tests read and change their records directly."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import unquote, urlsplit

REFUSAL = '<html><body><h1>No name</h1><img src="x" onerror="alert(2)"><script>alert(3)</script></body></html>'


class Systems(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.items = {
            "nl": {"N1": "Anvil", "N2": "Bolt", "N3": "Chain", "N4": "Drill"},
            "be": {"B1": "Easel", "B2": "File"},
        }
        self.products: dict[str, str] = {}
        self.refused_names = {""}
        self.requests: list[str] = []
        self.answering = threading.Event()
        self.answering.set()

    def all_items(self) -> dict[str, str]:
        return {code: name for company in self.items.values() for code, name in company.items()}

    @contextmanager
    def stalled(self) -> Iterator[None]:
        """Requests wait for their answers until the block ends."""
        self.answering.clear()
        try:
            yield
        finally:
            self.answering.set()

    def answer(self, method: str, path: list[str], body: bytes) -> tuple[int, Any]:
        match method, path:
            case "GET", ["erp", company, "items"] if company in self.items:
                return 200, [{"Code": code, "Name": name} for code, name in self.items[company].items()]
            case "GET", ["erp", company, "items", code] if code in self.items.get(company, {}):
                return 200, {"Code": code, "Name": self.items[company][code]}
            case "GET", ["shop", "products"]:
                return 200, [{"sku": sku, "name": name} for sku, name in self.products.items()]
            case "PUT", ["shop", "products", sku]:
                product = json.loads(body)
                if product["name"] in self.refused_names:
                    return 422, REFUSAL
                self.products[sku] = product["name"]
                return 200, product
            case "DELETE", ["shop", "products", sku] if sku in self.products:
                del self.products[sku]
                return 200, {}
        return 404, {}


class Handler(BaseHTTPRequestHandler):
    server: Systems

    def respond(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(f"{self.command} {self.path}")
        self.server.answering.wait()
        path = [unquote(part) for part in urlsplit(self.path).path.split("/")[1:]]
        status, answer = self.server.answer(self.command, path, body)
        kind, text = ("text/html", answer) if isinstance(answer, str) else ("application/json", json.dumps(answer))
        # A cancelled run does not wait for its answer.
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(text.encode())))
            self.end_headers()
            self.wfile.write(text.encode())

    do_GET = do_PUT = do_DELETE = respond

    def log_message(self, format: str, *args: Any) -> None:
        pass


@contextmanager
def running() -> Iterator[Systems]:
    with Systems() as systems:
        threading.Thread(target=systems.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield systems
        finally:
            systems.shutdown()
