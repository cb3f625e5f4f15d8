"""The four functions under cargo-lambda, with this file in the place of the SQS mapping and the schedule rule."""

import json
import os
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from subprocess import Popen
from typing import Any

from .processes import SERVERS, binary, running, serving, wait_for
from .resources import Message, Resources
from .web import request

FUNCTIONS = ("scheduler", "webhook", "worker", "api")


def program(function: str) -> Path:
    """The benchmark names a folder of optimised ones."""
    optimised = os.environ.get("ERPSYNC_TEST_FUNCTIONS")
    return Path(optimised) / function if optimised else binary(function)


class Lambdas:
    def __init__(self, resources: Resources, folder: Path, cleanup: ExitStack, settings: dict[str, str]) -> None:
        self._resources, self._folder, self._cleanup, self._settings = resources, folder, cleanup, settings
        self._queue_arn = resources.arn(resources.jobs)
        self._url = cleanup.enter_context(serving(SERVERS / "lambda-apis", folder))
        self._processes = {name: self._start(name) for name in FUNCTIONS}
        self.handled: list[Message] = []

    def url(self, function: str) -> str:
        return f"{self._url}/lambda-url/{function}"

    def log(self, function: str) -> str:
        return (self._folder / f"{function}.log").read_text()

    def invoke(self, function: str, payload: object) -> Any:
        assert self._processes[function].poll() is None, f"{function} ended:\n{self.log(function)}"
        url = f"{self._url}/2015-03-31/functions/{function}/invocations"
        reply = request("POST", url, json.dumps(payload).encode())
        assert reply.status == 200 and b"errorType" not in reply.body, f"{function} failed: {reply.body!r}"
        return json.loads(reply.body)

    def tick(self) -> Any:
        return self.invoke("scheduler", {"tick": True})

    def hand_over(self, *messages: Message) -> set[str]:
        """Invokes the worker with one batch, and gives the ids of the messages that it reports as failed."""
        records = [
            {
                "messageId": message["MessageId"],
                "receiptHandle": message["ReceiptHandle"],
                "body": message["Body"],
                "attributes": message["Attributes"],
                "messageAttributes": {},
                "md5OfBody": message["MD5OfBody"],
                "eventSource": "aws:sqs",
                "eventSourceARN": self._queue_arn,
                "awsRegion": "us-east-1",
            }
            for message in messages
        ]
        failures = self.invoke("worker", {"Records": records})["batchItemFailures"]
        return {failure["itemIdentifier"] for failure in failures}

    def work_off_queue(self, times_each: int = 1) -> None:
        """Hands over each message that is visible now, and those that come of them."""
        while message := self._resources.receive(self._resources.jobs):
            failed = [self.hand_over(message) for _ in range(times_each)]
            self.handled.append(message)
            if any(failed):
                self._resources.give_back(message)
            else:
                self._resources.delete(message)

    def tick_until(self, what: str, has_happened: Callable[[], object]) -> None:
        def look() -> object:
            self.tick()
            self.work_off_queue()
            return has_happened()

        wait_for(what, look, pause=1)

    def kill_and_replace(self, function: str) -> None:
        self._processes[function].kill()
        self._processes[function].wait()
        self._processes[function] = self._start(function)

    def _start(self, function: str) -> Popen[bytes]:
        environment = {
            **self._resources.environment(),
            "AWS_LAMBDA_RUNTIME_API": f"{self._url}/.rt/{function}",
            "AWS_LAMBDA_FUNCTION_NAME": function,
            "AWS_LAMBDA_FUNCTION_VERSION": "1",
            "AWS_LAMBDA_FUNCTION_MEMORY_SIZE": "1024",
            # The most that can be logged, for the check that no secret is.
            "ERPSYNC_LOG": "trace",
            **self._settings,
        }
        self.last_started_at = time.monotonic()
        return self._cleanup.enter_context(running([program(function)], self._folder / f"{function}.log", environment))
