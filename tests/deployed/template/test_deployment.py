"""Builds and deploys template.yaml into MiniStack, and follows the steps in docs/aws.md."""

import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import boto3
import pytest
from harness.forwarder import forwarding
from harness.processes import ROOT, SERVERS, serving, wait_for
from harness.sandbox import Sandbox, items
from harness.user import EVERY_SECOND, User, change_of
from harness.web import request

STACK = "erpsync"


@dataclass
class Stack:
    endpoint: str
    outputs: dict[str, str]

    def invoke_scheduler(self, payload: object) -> Any:
        client = boto3.client("lambda", endpoint_url=self.endpoint)
        reply = client.invoke(FunctionName=self.outputs["SchedulerFunction"], Payload=json.dumps(payload))
        answer = json.load(reply["Payload"])
        assert "FunctionError" not in reply, answer
        return answer

    def logs(self) -> str:
        client = boto3.client("logs", endpoint_url=self.endpoint)
        groups = [group["logGroupName"] for group in client.describe_log_groups()["logGroups"]]
        pages = (
            page for name in groups for page in client.get_paginator("filter_log_events").paginate(logGroupName=name)
        )
        return "\n".join(event["message"] for page in pages for event in page["events"])


def sam(*arguments: str | Path, **environment: str) -> None:
    subprocess.run([ROOT / "infra/sam", *arguments], cwd=ROOT, env={**os.environ, **environment}, check=True)


@pytest.fixture
def built_template(tmp_path: Path) -> Path:
    # Optimising would take longer than all other tests together, and changes nothing that is tested here.
    unoptimised = {"SAM_BUILD_MODE": "debug", "CARGO_PROFILE_DEV_OPT_LEVEL": "0", "CARGO_PROFILE_DEV_STRIP": "true"}
    sam("build", "--build-dir", tmp_path / "build", CARGO_INCREMENTAL="0", **unoptimised)
    return tmp_path / "build/template.yaml"


@pytest.fixture
def stack(built_template: Path, tmp_path: Path) -> Iterator[Stack]:
    with serving(SERVERS / "ministack", tmp_path) as endpoint:
        options = ["--stack-name", STACK, "--resolve-s3", "--capabilities", "CAPABILITY_IAM", "--no-confirm-changeset"]
        sam("deploy", "--template-file", built_template, *options, AWS_ENDPOINT_URL=endpoint)
        [described] = boto3.client("cloudformation", endpoint_url=endpoint).describe_stacks(StackName=STACK)["Stacks"]
        assert described["StackStatus"] == "CREATE_COMPLETE"
        yield Stack(endpoint, {output["OutputKey"]: output["OutputValue"] for output in described["Outputs"]})


@pytest.fixture
def owner(stack: Stack, sandbox: Sandbox, tmp_path: Path) -> Iterator[User]:
    """Has obtained the first token, with AWS credentials alone."""
    with ExitStack() as cleanup:
        console, webhooks = (
            cleanup.enter_context(forwarding(stack.outputs[name], stack.endpoint))
            for name in ("ConsoleUrl", "WebhookUrl")
        )
        yield User(stack.invoke_scheduler, console, webhooks + "hooks/erp", sandbox, tmp_path)


def test_the_template_is_valid() -> None:
    sam("validate", "--lint")


def test_the_steps_of_the_manual(stack: Stack, owner: User, sandbox: Sandbox) -> None:
    def wait_for_shop(names: dict[str, str]) -> None:
        wait_for(f"the shop to hold {names}", lambda: sandbox.product_names() == names)
        wait_for("the runs to end", lambda: "running" not in owner.run_states().values(), pause=0.5)

    assert request("GET", owner.api_url + "api/v1/routes").status == 401
    owner.set_up()
    assert [route["route"] for route in owner.erpsync("status")] == ["items"]

    sandbox.put(items(1))
    assert owner.post_webhook(change_of("A-000"), {}) == 401
    owner.announce("A-000")
    wait_for_shop(items(1))

    sandbox.put(items(5))
    run = owner.start_full_run()
    wait_for_shop(items(5))
    assert owner.run_states()[run] == "succeeded"
    assert {row["Code"]: row["Name"] for row in owner.erpsync("rows", "items")} == items(5)

    sandbox.put(items(6))
    assert owner.erpsync("run", "items")["state"] == "succeeded"
    assert sandbox.product_names() == items(6)

    # Only the template's rule can bring the tick that this needs.
    owner.apply(EVERY_SECOND)
    sandbox.put(items(7))
    wait_for_shop(items(7))

    assert set(owner.run_states().values()) == {"succeeded"}
    logs = stack.logs()
    assert run in logs
    assert not owner.secrets_in(logs)
