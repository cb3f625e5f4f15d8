"""The API against its OpenAPI document: no request brings a 5xx, and every answer is as described.

For a longer search, set ERPSYNC_TEST_EXAMPLES (for each operation) and ERPSYNC_TEST_SEED.
"""

import json
import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pytest
from hypothesis import HealthCheck, Phase, given, seed, settings, strategies
from schemathesis import GenerationMode
from support.program import Served
from support.systems import Systems

from .api_client import Client
from .api_scene import Example, Scene

EXAMPLES = int(os.environ.get("ERPSYNC_TEST_EXAMPLES", 15))
SEED = int(os.environ.get("ERPSYNC_TEST_SEED", 1))

# What chance hardly finds: values beyond the store's limits, the ends of ranges, and forged places in lists.
AWKWARD_TEXTS = [
    "",
    "\0",
    "é" * 1500,
    "x" * 3000,
    "9999-12-31",
    "nl#\t|\U0010ffff",
    "18446744073709551615",
    "nl#18446744073709551615",
    json.dumps({"among_labels": True, "route": "gone", "partition": "gone", "version": 1, "after": ""}),
]
AWKWARD_NUMBERS = [0, 2**63, 2**64 - 1]


@pytest.fixture
def scene(served: Served, systems: Systems) -> Scene:
    return Scene.fill(served, systems)


@pytest.fixture
def client(served: Served) -> Client:
    return Client(served)


def test_the_document_is_valid_openapi(client: Client) -> None:
    client.schema.validate()


def test_every_operation_succeeds_and_refuses_as_described(scene: Scene, client: Client) -> None:
    def succeed(name: str) -> None:
        answer = client.send(client.case(name, examples.pop(name)))
        assert answer.status_code in (200, 202), f"{name}: {answer.text}"
        assert '"items":[]' not in answer.text, f"{name} shows no item, so its schema is not tested"

    with scene.systems.stalled():
        examples = scene.examples()
        assert examples.keys() == client.operations.keys()
        powerless = scene.served.api("POST", "/tokens", {"name": "powerless"})["token"]
        for name, example in examples.items():
            statuses = [client.send(client.case(name, example), token).status_code for token in ("wrong", powerless)]
            assert statuses == ([200, 200] if name == "getDocument" else [401, 403]), name
        succeed("nudgeRun")
        succeed("cancelRun")
    for name in list(examples):
        succeed(name)


def awkward_variants(client: Client, name: str, example: Example) -> Iterator[Example]:
    """Each differs from the example in one value."""
    operation = client.operations[name].definition.raw
    by_type: dict[str, list[Any]] = {"string": AWKWARD_TEXTS, "integer": AWKWARD_NUMBERS}
    by_type["array"] = [[text] for text in AWKWARD_TEXTS]
    for parameter in operation["parameters"]:
        place, kind = parameter["in"], parameter["schema"].get("type")
        for value in by_type.get(kind, []):
            if value != "" or place == "query":
                yield replace(example, **{place: getattr(example, place) | {parameter["name"]: value}})
    if isinstance(example.body, dict):
        named = operation["requestBody"]["content"]["application/json"]["schema"].get("$ref", "").split("/")[-1]
        described = client.document["components"]["schemas"].get(named, {}).get("properties", {})
        for field, schema in (described or {field: {"type": "string"} for field in example.body}).items():
            kind = schema.get("anyOf", [schema])[0].get("type")
            large = ["x" * 400_000] if kind == "string" else []
            for member in by_type.get(kind, []) + large:
                yield replace(example, body=example.body | {field: member})


def test_awkward_values_bring_no_server_error(scene: Scene, client: Client) -> None:
    for name, example in scene.examples().items():
        for variant in awkward_variants(client, name, example):
            client.send_made_up(client.case(name, variant), scene.configuration)


def test_what_the_store_has_no_room_for_is_refused_with_the_cause(served: Served, client: Client) -> None:
    def send(name: str, body: Any) -> Any:
        return client.send(client.case(name, Example(body=body)))

    file, large = {"name": "erpsync.yaml", "text": served.configuration}, "x" * 4_000_000
    for body in (file | {"name": large}, {**file, "files": {"ca.pem": large}}):
        assert "to store, and the limit is" in send("applyConfig", body).json()["error"]
    assert send("applyConfig", file | {"name": "x" * (4 << 20)}).status_code == 413
    assert served.revisions() == {1: "active"}

    def run_with(letter: str) -> Any:
        keys = [f"{number:03}".ljust(512, letter) for number in range(200)]
        return send("startRun", {"routes": ["items"], "partition": "nl", "keys": keys})

    assert "too long together" in run_with("\x01").json()["error"]
    assert run_with("x").status_code == 202


def fuzz(scene: Scene, client: Client, name: str, example: Example) -> None:
    operation = client.operations[name]
    cases = operation.as_strategy()
    if operation.definition.raw["parameters"] or example.body is not None:
        cases |= operation.as_strategy(GenerationMode.NEGATIVE)
    mostly = strategies.sampled_from([True, True, True, False])

    def mixed(made_up: Any, real: Any, data: Any) -> Any:
        """Junk alone would end at the first name that is unknown."""
        if not isinstance(made_up, dict) or not isinstance(real, dict):
            return made_up
        known = {"partition": "nl", "route": "items", "routes": ["items"], "key": "N5", "lane": "shop"}
        offered = {field: value for field, value in known.items() if field in made_up} | real
        return made_up | {field: value for field, value in offered.items() if data.draw(mostly)}

    def check(case: Any, data: Any) -> None:
        case.path_parameters = mixed(case.path_parameters, example.path, data)
        case.query = mixed(case.query or {}, example.query, data)
        case.body = mixed(case.body, example.body, data)
        client.send_made_up(case, scene.configuration)

    # Requests change the program's state, so a failure cannot be shrunk by repeating it.
    limits = settings(
        max_examples=EXAMPLES,
        phases=[Phase.generate],
        deadline=None,
        database=None,
        derandomize=False,
        suppress_health_check=list(HealthCheck),
    )
    seed(SEED)(limits(given(cases, strategies.data())(check)))()


def test_generated_requests_bring_no_server_error(scene: Scene, client: Client) -> None:
    for name, example in scene.examples().items():
        fuzz(scene, client, name, example)
