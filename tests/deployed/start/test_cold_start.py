"""`infra/bench cold-start`: each function's size, and its time from process start to first answer."""

import time
import zlib
from collections.abc import Callable
from statistics import median

import pytest
from harness.lambdas import Lambdas, program
from harness.resources import Resources
from harness.sandbox import Sandbox, items
from harness.user import User
from harness.web import request

REPEATS = 9


@pytest.fixture
def settings() -> dict[str, str]:
    return {"ERPSYNC_LOG": "info"}


def test_cold_start(user: User, lambdas: Lambdas, resources: Resources, sandbox: Sandbox) -> None:
    sandbox.put(items(3))
    user.start_full_run()
    message = resources.receive(resources.jobs)
    assert message
    lambdas.hand_over(message)
    lambdas.work_off_queue()
    assert sandbox.product_names() == items(3)

    def list_runs() -> None:
        assert (
            request("GET", f"{user.api_url}/api/v1/runs", headers={"authorization": f"Bearer {user.token}"}).status
            == 200
        )

    calls: dict[str, Callable[[], object]] = {
        "scheduler": lambdas.tick,
        "webhook": lambda: user.announce("A-001"),
        # Its job is done, so this is one look at the store.
        "worker": lambda: lambdas.hand_over(message),
        "api": list_runs,
    }
    print("\n| Function | MB | Zipped MB | Start to first answer, ms | Next answer, ms |\n|---|---|---|---|---|")
    for function, call in calls.items():
        cold, warm = [], []
        for _ in range(REPEATS):
            lambdas.kill_and_replace(function)
            call()
            answered_at = time.monotonic()
            call()
            cold.append(answered_at - lambdas.last_started_at)
            warm.append(time.monotonic() - answered_at)
        content = program(function).read_bytes()
        sizes = f"{len(content) / 1e6:.1f} | {len(zlib.compress(content)) / 1e6:.1f}"
        print(f"| {function} | {sizes} | {1000 * median(cold):.0f} | {1000 * median(warm):.0f} |")
