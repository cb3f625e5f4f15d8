"""The events on the bus."""

import re
from collections.abc import Mapping
from typing import Any

from harness.lambdas import Lambdas
from harness.processes import ROOT
from harness.resources import Resources
from harness.sandbox import Sandbox, items
from harness.user import ORDERS, User


def documented_fields(kind: str) -> set[str]:
    [row] = [line for line in (ROOT / "docs/aws.md").read_text().splitlines() if line.startswith(f"| `{kind}` |")]
    without_asides = re.sub(r"\(.*?\)", "", row.split("|")[3])
    return {"id", *re.findall(r"`(\w+)`", without_asides)}


def assert_outcome(resources: Resources, kind: str, expected: Mapping[str, object]) -> Any:
    event = resources.outcome(kind)
    detail = event["detail"]
    assert event["source"] == "erpsync"
    assert detail.keys() == documented_fields(kind)
    assert {name: detail.get(name) for name in expected} == expected, detail
    return detail


def test_a_run_announces_its_version_its_held_deletes_and_its_end(
    user: User, lambdas: Lambdas, resources: Resources, sandbox: Sandbox
) -> None:
    sandbox.put(items(2))
    run = user.start_full_run()
    lambdas.work_off_queue()

    place = {"route": "items", "partition": "nl"}
    counts = {"rows": 2, "inserted": 2, "updated": 0, "deleted": 0}
    assert_outcome(resources, "version_ready", {**place, "run": run, "version": 1, **counts})
    ended = assert_outcome(resources, "run_ended", {"run": run, "state": "succeeded", "routes": ["items"]})
    assert ended["totals"]["delivered"] == 2

    sandbox.clear()
    run = user.start_full_run()
    lambdas.work_off_queue()

    assert_outcome(resources, "deletes_held", {**place, "run": run})
    assert sandbox.product_names() == items(2)


def test_refused_credentials_are_announced(user: User, lambdas: Lambdas, resources: Resources) -> None:
    user.secrets["REVOKED"] = "a-token-that-was-revoked"
    user.erpsync("secret", "set", "ERP_TOKEN", stdin=user.secrets["REVOKED"])
    run = user.start_full_run()
    lambdas.work_off_queue()

    detail = assert_outcome(resources, "connection_needs_attention", {"connection": "erp"})
    assert not user.secrets_in(str(detail))
    assert_outcome(resources, "run_ended", {"run": run, "state": "failed"})


def test_a_parked_entry_is_announced(user: User, lambdas: Lambdas, resources: Resources, sandbox: Sandbox) -> None:
    sandbox.put(items(1))
    user.apply(target=ORDERS)
    user.start_full_run()
    lambdas.work_off_queue()

    entry = {"route": "items", "partition": "nl", "key": "A-000", "status": "outcome_unknown"}
    assert assert_outcome(resources, "entry_parked", entry)["error"]
