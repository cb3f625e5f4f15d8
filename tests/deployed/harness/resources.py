"""The table, bucket, queues and bus that the functions use under LocalStack."""

import json
from secrets import token_hex
from typing import Any

import boto3

from .processes import wait_for

RECEIVES_BEFORE_DEAD_LETTER = 3

Message = dict[str, Any]


class Resources:
    """Each has a new name, so that tests can share a LocalStack."""

    def __init__(self, endpoint: str) -> None:
        self._endpoint, self._name = endpoint, f"erpsync-{token_hex(4)}"
        self._dynamodb, self._s3, self._sqs, self._events = (
            boto3.client(service, endpoint_url=endpoint) for service in ("dynamodb", "s3", "sqs", "events")
        )
        self._dynamodb.create_table(
            TableName=self._name,
            BillingMode="PAY_PER_REQUEST",
            AttributeDefinitions=[{"AttributeName": name, "AttributeType": "S"} for name in ("pk", "sk")],
            KeySchema=[{"AttributeName": "pk", "KeyType": "HASH"}, {"AttributeName": "sk", "KeyType": "RANGE"}],
        )
        self._s3.create_bucket(Bucket=self._name)
        self.dead_letters = self._create_queue("dead-letters")
        redrive = {"deadLetterTargetArn": self.arn(self.dead_letters), "maxReceiveCount": RECEIVES_BEFORE_DEAD_LETTER}
        self.jobs = self._create_queue("jobs", RedrivePolicy=json.dumps(redrive), VisibilityTimeout="900")
        self._outcomes = self._create_queue("outcomes", VisibilityTimeout="900")
        self._outcomes_seen: list[Any] = []
        self._events.create_event_bus(Name=self._name)
        self._events.put_rule(Name="all", EventBusName=self._name, EventPattern='{"source": ["erpsync"]}')
        target = {"Id": "queue", "Arn": self.arn(self._outcomes)}
        self._events.put_targets(Rule="all", EventBusName=self._name, Targets=[target])

    def environment(self) -> dict[str, str]:
        return {
            "AWS_ENDPOINT_URL": self._endpoint,
            "ERPSYNC_TABLE": self._name,
            "ERPSYNC_BUCKET": self._name,
            "ERPSYNC_QUEUE_URL": self.jobs,
            "ERPSYNC_DEAD_LETTER_QUEUE_URL": self.dead_letters,
            "ERPSYNC_EVENT_BUS": self._name,
            "ERPSYNC_SECRETS_PATH": f"/erpsync/{self._name}/",
        }

    def records(self) -> dict[tuple[str, str], bytes]:
        pages = self._dynamodb.get_paginator("scan").paginate(TableName=self._name, ConsistentRead=True)
        return {(item["pk"]["S"], item["sk"]["S"]): item["val"]["B"] for page in pages for item in page["Items"]}

    def versions(self) -> list[Any]:
        return [json.loads(value) for (pk, _), value in sorted(self.records().items()) if pk == "versions#items#nl"]

    def objects(self) -> dict[str, bytes]:
        keys = [entry["Key"] for entry in self._s3.list_objects_v2(Bucket=self._name).get("Contents", [])]
        return {key: self._s3.get_object(Bucket=self._name, Key=key)["Body"].read() for key in keys}

    def outcome(self, kind: str) -> Any:
        """Waits for the first event of a kind on the bus."""

        def look() -> Any:
            while message := self.receive(self._outcomes):
                self._outcomes_seen.append(json.loads(message["Body"]))
            return next((event for event in self._outcomes_seen if event["detail-type"] == kind), None)

        return wait_for(f"the outcome {kind}", look)

    def send(self, body: str) -> None:
        self._sqs.send_message(QueueUrl=self.jobs, MessageBody=body)

    def receive(self, queue: str) -> Message | None:
        reply = self._sqs.receive_message(QueueUrl=queue, MessageSystemAttributeNames=["All"])
        return next(iter(reply.get("Messages", [])), None)

    def delete(self, message: Message) -> None:
        self._sqs.delete_message(QueueUrl=self.jobs, ReceiptHandle=message["ReceiptHandle"])

    def give_back(self, message: Message) -> None:
        self._sqs.change_message_visibility(
            QueueUrl=self.jobs, ReceiptHandle=message["ReceiptHandle"], VisibilityTimeout=0
        )

    def arn(self, queue: str) -> str:
        reply = self._sqs.get_queue_attributes(QueueUrl=queue, AttributeNames=["QueueArn"])
        return str(reply["Attributes"]["QueueArn"])

    def _create_queue(self, purpose: str, **attributes: str) -> str:
        return str(self._sqs.create_queue(QueueName=f"{self._name}-{purpose}", Attributes=attributes)["QueueUrl"])
