"""`erpsync serve` on a folder of its own, and its API."""

import json
import os
import re
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar
from urllib.request import ProxyHandler, Request, build_opener

HERE = Path(__file__).parent
PROGRAM = Path(os.environ.get("ERPSYNC_TEST_PROGRAM", HERE / "../../target/debug/erpsync")).resolve()
PATIENCE_SECONDS = 60

T = TypeVar("T")


def eventually(look: Callable[[], T | None], what: str) -> T:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (seen := look()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return seen


@dataclass
class Served:
    url: str
    admin_token: str
    reader_token: str
    configuration: str
    log: Path

    def api(self, method: str, path: str, body: Any = None) -> Any:
        """Asks as the administrator, and raises on an error."""
        headers = {"Authorization": f"Bearer {self.admin_token}", "Content-Type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        request = Request(f"{self.url}/api/v1{path}", data, headers, method=method)
        with build_opener(ProxyHandler({})).open(request, timeout=PATIENCE_SECONDS) as answer:
            return json.loads(answer.read() or "null")

    def listed(self, path: str) -> list[Any]:
        part = self.api("GET", path)
        assert part["next"] is None, f"{path} has more than one part"
        return list(part["items"])

    def run(self, **options: object) -> Any:
        """Runs `items` in full, to its end."""
        path = "/runs/" + self.api("POST", "/routes/items/runs", {"type": "full", **options})["run"]
        eventually(lambda: self.api("GET", path)["state"] != "running", "the run's end")
        return self.api("GET", path)

    def route(self) -> Any:
        [route] = self.listed("/routes")
        return route

    def last_action(self) -> tuple[str, str]:
        newest = self.listed("/audit")[0]
        return newest["actor"], newest["action"]

    def revisions(self) -> dict[int, str]:
        return {it["revision"]: it["state"] for it in self.listed("/config/revisions")}

    def apply(self, text: str, activate: bool = False) -> None:
        self.api("PUT", f"/config?activate={json.dumps(activate)}", {"name": "erpsync.yaml", "text": text})


@contextmanager
def serving(folder: Path, systems_url: str) -> Iterator[Served]:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("ERPSYNC_")}
    environment["ERPSYNC_SECRET_ERP_HOOK"] = "a-secret-for-webhooks"

    def command(*arguments: str) -> str:
        return subprocess.check_output([PROGRAM, *arguments], cwd=folder, env=environment, text=True).strip()

    admin = command("token", "create", "admin", "--configuration", "full", "--execution", "full")
    reader = command("token", "create", "reader", "--configuration", "read", "--execution", "read")
    configuration = (HERE / "erpsync.yaml").read_text().replace("SYSTEMS_URL", systems_url)
    log = folder / "serve.log"
    serve = [str(PROGRAM), "serve", "--listen", "127.0.0.1:0"]
    with (
        log.open("w") as output,
        subprocess.Popen(serve, cwd=folder, env=environment, stdout=output, stderr=output) as process,
    ):

        def address() -> re.Match[str] | None:
            assert process.poll() is None, "erpsync serve has ended"
            return re.search(r"(http://127\.0\.0\.1:\d+)\D", log.read_text())

        try:
            served = Served(eventually(address, "the address")[1], admin, reader, configuration, log)
            served.apply(configuration, activate=True)
            yield served
        finally:
            process.kill()
            # pytest shows this if the test has failed.
            print(log.read_text())
