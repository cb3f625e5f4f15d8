"""A queue of orders that some other system fills, and the route that drains it."""

import json
from collections.abc import Iterable
from pathlib import Path
from secrets import token_hex

import boto3

from .sandbox import Sandbox

# Not the functions' own.
REGION = "eu-west-1"


def orders(count: int) -> dict[str, int]:
    return {f"O-{number:03}": number for number in range(count)}


def bodies(totals: Iterable[tuple[str, int]]) -> list[str]:
    return [json.dumps({"Id": order, "Total": total}) for order, total in totals]


def sold(sandbox: Sandbox) -> list[tuple[str, int]]:
    """An order that was created twice is here twice."""
    return sorted((sale["order"], sale["total"]) for sale in sandbox.look().sales.values())


def write_configuration(folder: Path, queue_url: str, sandbox: Sandbox, *triggers: object) -> None:
    shop = {"type": "rest", "url": sandbox.urls["shop"] + "/api"}
    route = {
        "source": {"connection": "q", "key": "Id"},
        "map": {"order": "${Id}", "total": "${Total}"},
        "target": {"connection": "shop", "create": "POST /sales", "update": "PUT /sales/${id}", "id": "${response.id}"},
        "triggers": triggers,
    }
    connections = {
        "q": {"type": "sqs", "url": queue_url},
        "shop": {**shop, "auth": {"type": "bearer", "token": "${secrets.SHOP_TOKEN}"}},
    }
    configuration = {"version": 1, "connections": connections, "routes": {"orders": route}}
    (folder / "erpsync.yaml").write_text(json.dumps(configuration))


class OrderQueue:
    def __init__(self, endpoint: str, fifo: bool = False) -> None:
        self._sqs = boto3.client("sqs", endpoint_url=endpoint, region_name=REGION)
        self._group = {"MessageGroupId": "all"} if fifo else {}
        attributes = {"FifoQueue": "true", "ContentBasedDeduplication": "true"} if fifo else {}
        name = f"orders-{token_hex(4)}{'.fifo' if fifo else ''}"
        self.url: str = self._sqs.create_queue(QueueName=name, Attributes=attributes)["QueueUrl"]

    def send(self, messages: Iterable[str]) -> None:
        for body in messages:
            self._sqs.send_message(QueueUrl=self.url, MessageBody=body, **self._group)

    def visible_and_hidden(self) -> tuple[int, int]:
        counts = self._sqs.get_queue_attributes(QueueUrl=self.url, AttributeNames=["All"])["Attributes"]
        return int(counts["ApproximateNumberOfMessages"]), int(counts["ApproximateNumberOfMessagesNotVisible"])

    def end_visibility_timeout(self, receipt: str) -> None:
        self._sqs.change_message_visibility(QueueUrl=self.url, ReceiptHandle=receipt, VisibilityTimeout=0)
