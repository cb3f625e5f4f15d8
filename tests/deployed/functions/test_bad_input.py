"""What the functions refuse."""

import json
from datetime import UTC, datetime, timedelta

from harness.lambdas import Lambdas
from harness.processes import wait_for
from harness.resources import Resources
from harness.sandbox import Sandbox, items
from harness.user import User, change_of, new_webhook_secret, signed
from harness.web import request


def test_undecodable_messages_become_dead_letters_and_block_nothing(
    user: User, lambdas: Lambdas, resources: Resources, sandbox: Sandbox
) -> None:
    bodies = ["not JSON", json.dumps({"format": 1, "job": {"dance": 1}})]
    sandbox.put(items(2))
    for body in bodies:
        resources.send(body)
    run = user.start_full_run()

    batch = [wait_for("a message", lambda: resources.receive(resources.jobs)) for _ in range(len(bodies) + 1)]
    failed = lambdas.hand_over(*batch)
    for message in batch:
        if message["MessageId"] in failed:
            assert message["Body"] in bodies
            resources.give_back(message)
        else:
            resources.delete(message)
    lambdas.work_off_queue()

    assert user.run_states() == {run: "succeeded"}
    assert sandbox.product_names() == items(2)
    dead = [wait_for("a dead letter", lambda: resources.receive(resources.dead_letters)) for _ in bodies]
    assert sorted(message["Body"] for message in dead) == sorted(bodies)
    assert resources.receive(resources.dead_letters) is None


def test_bad_webhooks_are_refused_and_store_nothing(user: User, resources: Resources) -> None:
    body, secret = change_of("A-000"), user.secrets["ERP_HOOK"]
    before = resources.records()

    statuses = {
        "unsigned": user.post_webhook(body, {}),
        "another key": user.post_webhook(body, signed(body, new_webhook_secret())),
        "another body": user.post_webhook(change_of("A-001"), signed(body, secret)),
        "stale": user.post_webhook(body, signed(body, secret, datetime.now(UTC) - timedelta(days=1))),
        "malformed": user.post_webhook("{"),
    }

    assert statuses == {"unsigned": 401, "another key": 401, "another body": 401, "stale": 401, "malformed": 400}
    assert resources.records() == before
    assert resources.receive(resources.jobs) is None


def test_the_api_answers_only_to_a_token(user: User) -> None:
    def status(path: str, token: str | None) -> int:
        return request("GET", user.api_url + path, headers={"authorization": f"Bearer {token}"} if token else {}).status

    for path in ("/api/v1/routes", "/api/v1/runs", "/api/v1/routes/items/versions"):
        assert [status(path, token) for token in (None, user.token[:-1], user.token)] == [401, 401, 200], path
