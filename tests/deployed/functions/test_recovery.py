"""Deadlines, doubled and lost messages, and killed workers."""

import json
from collections import Counter
from contextlib import suppress
from threading import Thread

import pytest
from harness.lambdas import Lambdas
from harness.processes import wait_for
from harness.resources import Message, Resources
from harness.sandbox import Sandbox, items
from harness.user import User


def is_read(message: Message) -> bool:
    return "read" in json.loads(message["Body"])["job"]


def take_message(resources: Resources) -> Message:
    """Deletes it too, so that SQS cannot bring it again."""
    message = wait_for("a message", lambda: resources.receive(resources.jobs))
    resources.delete(message)
    return message


@pytest.mark.parametrize("settings", [{"ERPSYNC_SLICE_MILLIS": "1"}], ids=["1ms"])
def test_a_full_run_continues_over_many_invocations(
    user: User, lambdas: Lambdas, resources: Resources, sandbox: Sandbox
) -> None:
    sandbox.put(items(25))
    sandbox.set_page_size(1)

    run = user.start_full_run()
    lambdas.work_off_queue()

    assert user.run_states() == {run: "succeeded"}
    assert sum(map(is_read, lambdas.handled)) > 20
    assert len(resources.versions()) == 1
    assert sandbox.product_names() == items(25)
    assert len(sandbox.look().shop_requests) == 25
    pages = Counter(request for request in sandbox.look().erp_requests if "skiptoken" in request)
    assert set(pages.values()) == {1}, "a continuation read a page again"


def test_messages_delivered_twice_change_nothing(
    user: User, lambdas: Lambdas, resources: Resources, sandbox: Sandbox
) -> None:
    sandbox.put(items(3))
    user.start_full_run()
    lambdas.work_off_queue(times_each=2)
    sandbox.put({"A-001": "Renamed"})
    user.announce("A-001")
    lambdas.work_off_queue(times_each=2)

    assert list(user.run_states().values()) == ["succeeded"] * 2
    assert len(resources.versions()) == 2
    assert sandbox.product_names() == {**items(3), "A-001": "Renamed"}
    assert len(sandbox.look().shop_requests) == 4

    before = (resources.records(), resources.objects(), sandbox.look())
    for message in lambdas.handled:
        assert not lambdas.hand_over(message)
    assert (resources.records(), resources.objects(), sandbox.look()) == before
    assert resources.receive(resources.jobs) is None


def test_the_tick_takes_up_the_work_of_a_killed_worker(
    user: User, lambdas: Lambdas, resources: Resources, sandbox: Sandbox
) -> None:
    sandbox.put(items(6))
    sandbox.set_page_size(2)
    run = user.start_full_run()
    while not is_read(message := take_message(resources)):
        assert not lambdas.hand_over(message)

    def invoke_without_answer() -> None:
        with suppress(OSError):
            lambdas.hand_over(message)

    sandbox.hang_at(3)
    Thread(target=invoke_without_answer, daemon=True).start()
    wait_for("the worker to be in the middle of its read", lambda: sandbox.look().hanging)
    lambdas.kill_and_replace("worker")
    lambdas.work_off_queue()
    assert (user.run_states(), resources.versions()) == ({run: "running"}, [])

    lambdas.tick_until("the run to end", lambda: user.run_states()[run] != "running")

    assert user.run_states() == {run: "succeeded"}
    assert len(resources.versions()) == 1
    assert sandbox.product_names() == items(6)


def test_the_tick_makes_up_for_a_lost_message(
    user: User, lambdas: Lambdas, resources: Resources, sandbox: Sandbox
) -> None:
    sandbox.put(items(1))
    user.announce("A-000")
    take_message(resources)
    lambdas.work_off_queue()
    assert (user.run_states(), sandbox.product_names()) == ({}, {})

    lambdas.tick_until("the product", sandbox.product_names)

    assert sandbox.product_names() == items(1)
    assert len(resources.versions()) == 1
