"""What a person and their ERP do with a deployment."""

import json
import os
import subprocess
from base64 import b64encode
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from secrets import token_bytes, token_hex
from typing import Any

from standardwebhooks import Webhook

from .processes import PATIENCE_SECONDS, ROOT, binary
from .sandbox import Sandbox
from .web import request

EVENTS = "{event: [created, changed, deleted]}"
EVERY_SECOND = "{every: 1s, run: incremental}"
PRODUCTS = '{connection: shop, upsert: "PUT /products/${id}", delete: "DELETE /products/${id}"}'
ORDERS = '{connection: shop, create: POST /orders, id: "${response.id}"}'


def new_webhook_secret() -> str:
    return "whsec_" + b64encode(token_bytes(32)).decode()


def signed(body: str, secret: str, at: datetime | None = None) -> dict[str, str]:
    message, at = f"msg_{token_hex(8)}", at or datetime.now(UTC)
    return {
        "content-type": "application/json",
        "webhook-id": message,
        "webhook-timestamp": str(int(at.timestamp())),
        "webhook-signature": Webhook(secret).sign(message, at, body),
    }


def change_of(key: str) -> str:
    return json.dumps({"entity": "Items", "key": key, "operation": "changed", "partition": "nl"}, ensure_ascii=False)


class User:
    def __init__(
        self, invoke_scheduler: Callable[[object], Any], api_url: str, hook_url: str, sandbox: Sandbox, folder: Path
    ) -> None:
        self.api_url, self._hook_url = api_url, hook_url
        self._invoke_scheduler, self._sandbox, self._folder = invoke_scheduler, sandbox, folder
        self.secrets = {
            "ERP_TOKEN": sandbox.erp_token,
            "SHOP_TOKEN": sandbox.shop_token,
            "ERP_HOOK": new_webhook_secret(),
        }
        created = invoke_scheduler({"token": {"name": "admin", "configuration": "full", "execution": "full"}})
        self.token: str = created["token"]

    def set_up(self) -> None:
        for name, value in self.secrets.items():
            self.erpsync("secret", "set", name, stdin=value)
        self.apply()
        self.erpsync("resume", "items")

    def apply(self, triggers: str = EVENTS, target: str = PRODUCTS, connection: str = "") -> None:
        text = (ROOT / "tests/deployed/erpsync.yaml").read_text()
        text = text.replace("TRIGGERS", triggers).replace("TARGET", target).replace("CONNECTION", connection)
        text = text.replace("ERP_URL", self._sandbox.urls["erp"]).replace("SHOP_URL", self._sandbox.urls["shop"])
        (self._folder / "erpsync.yaml").write_text(text)
        self.erpsync("apply", "--activate")

    def erpsync(self, *arguments: str, stdin: str = "") -> Any:
        done = subprocess.run(
            [binary("erpsync"), "--json", "--url", self.api_url, *arguments],
            cwd=self._folder,
            env={**os.environ, "ERPSYNC_TOKEN": self.token},
            input=stdin,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )
        assert done.returncode == 0, f"erpsync {' '.join(arguments)}: {done.stdout}{done.stderr}"
        return json.loads(done.stdout)

    def start_full_run(self) -> str:
        return str(self._invoke_scheduler({"route": "items", "type": "full"})["run"])

    def run_states(self) -> dict[str, str]:
        return {run["run"]: run["state"] for run in self.erpsync("runs")}

    def post_webhook(self, body: str, headers: dict[str, str] | None = None) -> int:
        headers = signed(body, self.secrets["ERP_HOOK"]) if headers is None else headers
        return request("POST", self._hook_url, body.encode(), headers).status

    def announce(self, key: str) -> None:
        assert self.post_webhook(change_of(key)) in range(200, 300)

    def secrets_in(self, text: str) -> list[str]:
        values = {**self.secrets, "the API token": self.token}
        return [name for name, value in values.items() if value.removeprefix("whsec_") in text]
