"""From a trigger through SQS and the worker to DynamoDB, S3 and the target."""

import json

from harness.lambdas import Lambdas
from harness.resources import Resources
from harness.sandbox import Sandbox, items
from harness.user import EVERY_SECOND, User


def assert_segments_are_stored(resources: Resources) -> None:
    """The newest version must name a Parquet file that is in the bucket."""
    version = json.dumps(resources.versions()[-1])
    segments = [content for key, content in resources.objects().items() if key in version]
    assert segments, version
    assert all(segment.startswith(b"PAR1") for segment in segments)


def test_a_tick_starts_a_due_schedule(user: User, lambdas: Lambdas, resources: Resources, sandbox: Sandbox) -> None:
    sandbox.put(items(3))
    user.apply(EVERY_SECOND)

    lambdas.tick_until("a scheduled run", lambda: "succeeded" in user.run_states().values())

    assert [version["rows"] for version in user.erpsync("versions", "items")] == [3]
    assert len(resources.versions()) == 1
    assert_segments_are_stored(resources)
    assert sandbox.product_names() == items(3)


def test_a_signed_webhook_brings_just_its_record(
    user: User, lambdas: Lambdas, resources: Resources, sandbox: Sandbox
) -> None:
    sandbox.put(items(3))
    user.start_full_run()
    lambdas.work_off_queue()
    sandbox.put({"Ä-1": "Announced", "A-002": "Not announced"})

    user.announce("Ä-1")
    assert sandbox.product_names() == items(3)
    lambdas.work_off_queue()

    assert len(resources.versions()) == 2
    assert_segments_are_stored(resources)
    assert sandbox.product_names() == {**items(3), "Ä-1": "Announced"}
    assert list(user.run_states().values()) == ["succeeded"] * 2


def test_logs_are_json_and_name_the_route_partition_and_run(user: User, lambdas: Lambdas, sandbox: Sandbox) -> None:
    sandbox.put(items(1))
    run = user.start_full_run()
    lambdas.work_off_queue()

    lines = [json.loads(line) for line in lambdas.log("worker").splitlines()]
    assert ("items", "nl", run) in [(line.get("route"), line.get("partition"), line.get("run")) for line in lines]
