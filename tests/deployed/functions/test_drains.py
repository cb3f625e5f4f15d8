"""The `sqs` source, in the worker and in the local program."""

import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import Any

import pytest
from harness.lambdas import Lambdas
from harness.orders import OrderQueue, bodies, orders, sold, write_configuration
from harness.processes import PATIENCE_SECONDS, binary, wait_for
from harness.resources import Resources
from harness.sandbox import Sandbox
from harness.tripwire import Tripwire, holding_back
from harness.user import User


@pytest.fixture
def queue(user: User, localstack: str, sandbox: Sandbox, tmp_path: Path) -> OrderQueue:
    """The deployment has a route that drains it."""
    queue = OrderQueue(localstack)
    write_configuration(tmp_path, queue.url, sandbox)
    user.erpsync("apply", "--activate")
    return queue


def start_drain(lambdas: Lambdas) -> str:
    return str(lambdas.invoke("scheduler", {"route": "orders", "type": "drain"})["run"])


def totals(rows: list[Any]) -> dict[str, int]:
    return {row["Id"]: row["Total"] for row in rows}


def test_a_drain_delivers_every_order_and_parks_what_is_none(
    user: User, lambdas: Lambdas, queue: OrderQueue, sandbox: Sandbox
) -> None:
    queue.send(["<order>not JSON</order>", *bodies(orders(13).items())])
    assert [check["error"] for check in user.erpsync("check", "--connect")["connections"]] == [None, None]
    assert queue.visible_and_hidden() == (14, 0)

    start_drain(lambdas)
    lambdas.work_off_queue()

    assert totals(user.erpsync("rows", "orders")) == orders(13)
    assert sold(sandbox) == list(orders(13).items())
    assert queue.visible_and_hidden() == (0, 0)
    [parked] = user.erpsync("queue", "list", "orders")
    assert parked["status"] == "undispatched"
    assert "<order>not JSON</order>" in json.dumps(user.erpsync("queue", "show", "orders", parked["key"]))


def test_a_scheduled_drain_leaves_what_is_beyond_max_items(
    user: User, lambdas: Lambdas, queue: OrderQueue, sandbox: Sandbox, tmp_path: Path
) -> None:
    queue.send(bodies(orders(14).items()))
    write_configuration(tmp_path, queue.url, sandbox, {"every": "1s", "run": "drain", "max_items": 12})
    user.erpsync("apply", "--activate")
    user.erpsync("resume", "orders")

    lambdas.tick_until("the first drain", lambda: sold(sandbox))
    assert (len(sold(sandbox)), queue.visible_and_hidden()) == (12, (2, 0))

    lambdas.tick_until("the second drain", lambda: len(sold(sandbox)) > 12)
    assert (sold(sandbox), queue.visible_and_hidden()) == (list(orders(14).items()), (0, 0))


def test_a_missing_queue_and_the_job_queue_fail_their_drains(
    user: User, lambdas: Lambdas, resources: Resources, sandbox: Sandbox, tmp_path: Path
) -> None:
    for url, expected in [(resources.jobs + "-missing", "does not exist"), (resources.jobs, "erpsync's own jobs")]:
        write_configuration(tmp_path, url, sandbox)
        user.erpsync("apply", "--activate")
        started = start_drain(lambdas)
        lambdas.work_off_queue()

        [run] = [run for run in user.erpsync("runs") if run["run"] == started]
        assert run["state"] == "failed"
        assert expected in user.erpsync("partitions", "orders")[0]["error"]


class TestWithTheSecondAcknowledgementLost:
    @pytest.fixture
    def tripwire(self, localstack: str) -> Iterator[Tripwire]:
        with holding_back("DeleteMessageBatch", 2, localstack) as tripwire:
            yield tripwire

    @pytest.fixture
    def settings(self, tripwire: Tripwire) -> dict[str, str]:
        return {"AWS_ENDPOINT_URL": tripwire.url}

    def test_a_worker_killed_in_a_drain_loses_no_order_and_creates_none_twice(
        self,
        user: User,
        lambdas: Lambdas,
        resources: Resources,
        queue: OrderQueue,
        sandbox: Sandbox,
        tripwire: Tripwire,
    ) -> None:
        def work_until_killed() -> None:
            with suppress(OSError):
                while len(tripwire.calls) < 2 and (message := resources.receive(resources.jobs)):
                    resources.delete(message)
                    lambdas.hand_over(message)

        queue.send(bodies(orders(23).items()))
        run = start_drain(lambdas)
        Thread(target=work_until_killed, daemon=True).start()
        wait_for("the worker to acknowledge what it has stored", lambda: len(tripwire.calls) == 2)
        lambdas.kill_and_replace("worker")
        assert (sold(sandbox), queue.visible_and_hidden()) == ([], (3, 10))

        lambdas.tick_until("the run to end", lambda: user.run_states()[run] != "running")
        assert (sold(sandbox), queue.visible_and_hidden()) == (list(orders(23).items()), (0, 10))

        for entry in tripwire.calls[1]["Entries"]:
            queue.end_visibility_timeout(entry["ReceiptHandle"])
        again = start_drain(lambdas)
        lambdas.work_off_queue()

        assert user.run_states() == {run: "succeeded", again: "succeeded"}
        assert queue.visible_and_hidden() == (0, 0)
        assert len(sandbox.look().shop_requests) == 23


def test_the_local_program_drains_a_fifo_queue_in_order(localstack: str, sandbox: Sandbox, tmp_path: Path) -> None:
    def erpsync(*arguments: str) -> Any:
        settings = {"AWS_ENDPOINT_URL": localstack, "ERPSYNC_SECRET_SHOP_TOKEN": sandbox.shop_token}
        done = subprocess.run(
            [binary("erpsync"), "--json", *arguments],
            cwd=tmp_path,
            env={**os.environ, **settings},
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)

    queue = OrderQueue(localstack, fifo=True)
    changes = [(order, total) for total in (5, 9, 1, 7) for order in orders(3)]
    queue.send(bodies(changes))
    write_configuration(tmp_path, queue.url, sandbox)

    erpsync("apply", "--activate")
    erpsync("run", "orders", "--type", "drain")

    assert totals(erpsync("rows", "orders")) == dict(changes)
    assert (sold(sandbox), queue.visible_and_hidden()) == (changes[-3:], (0, 0))
