"""The sandbox ERP and shop."""

import json
import subprocess
from dataclasses import dataclass
from secrets import token_hex
from typing import Any

from .processes import binary


@dataclass
class Seen:
    products: dict[str, Any]
    sales: dict[str, Any]
    erp_requests: list[str]
    shop_requests: list[str]
    hanging: bool


def items(count: int) -> dict[str, str]:
    return {f"A-{number:03}": f"Item {number}" for number in range(count)}


class Sandbox:
    def __init__(self) -> None:
        self.erp_token, self.shop_token = token_hex(), token_hex()
        self._process = subprocess.Popen(
            [binary("examples/sandbox-server"), self.erp_token, self.shop_token],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.urls: dict[str, str] = self._read()

    def close(self) -> None:
        self._process.communicate()

    def put(self, names: dict[str, str]) -> None:
        self._ask({"put": [{"Code": code, "Name": name} for code, name in names.items()]})

    def clear(self) -> None:
        self._ask("clear")

    def set_page_size(self, rows: int) -> None:
        self._ask({"page_size": rows})

    def hang_at(self, request: int) -> None:
        self._ask({"hang_at": request})

    def look(self) -> Seen:
        return self._ask("look")

    def product_names(self) -> dict[str, str]:
        return {sku: product["name"] for sku, product in self.look().products.items()}

    def _ask(self, command: object) -> Seen:
        print(json.dumps(command), file=self._process.stdin, flush=True)
        return Seen(**self._read())

    def _read(self) -> Any:
        assert self._process.stdout
        return json.loads(self._process.stdout.readline())
