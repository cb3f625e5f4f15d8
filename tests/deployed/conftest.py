import os
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from harness.lambdas import FUNCTIONS, Lambdas
from harness.processes import SERVERS, binary, serving
from harness.resources import Resources
from harness.sandbox import Sandbox
from harness.user import User


def pytest_configure() -> None:
    if os.environ.get("AWS_ACCESS_KEY_ID") != "test" or "ERPSYNC_TEST_BINARIES" not in os.environ:
        raise pytest.UsageError("run these tests with infra/test-aws")


@pytest.fixture
def sandbox() -> Iterator[Sandbox]:
    with closing(Sandbox()) as sandbox:
        yield sandbox


@pytest.fixture(scope="session")
def localstack(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    if url := os.environ.get("ERPSYNC_TEST_LOCALSTACK_URL"):
        yield url
        return
    folder = tmp_path_factory.mktemp("localstack")
    with (
        serving(binary("examples/dynamodb-server"), folder) as dynamodb,
        serving(SERVERS / "localstack", folder, dynamodb) as url,
    ):
        yield url


@pytest.fixture
def resources(localstack: str) -> Resources:
    return Resources(localstack)


@pytest.fixture
def settings() -> dict[str, str]:
    """The functions' further environment. A test overrides it with a parameter of this name."""
    return {}


@pytest.fixture
def lambdas(resources: Resources, settings: dict[str, str], tmp_path: Path) -> Iterator[Lambdas]:
    with ExitStack() as cleanup:
        yield Lambdas(resources, tmp_path, cleanup, settings)


@pytest.fixture
def user(lambdas: Lambdas, resources: Resources, sandbox: Sandbox, tmp_path: Path) -> Iterator[User]:
    """Has set up and resumed the route `items`. Whatever the test does then, no secret may be logged or stored."""
    hook_url = lambdas.url("webhook") + "/hooks/erp"
    user = User(lambda payload: lambdas.invoke("scheduler", payload), lambdas.url("api"), hook_url, sandbox, tmp_path)
    user.set_up()
    lambdas.work_off_queue()
    yield user
    for function in FUNCTIONS:
        assert not user.secrets_in(lambdas.log(function)), f"a secret is in the log of {function}"
    assert not user.secrets_in(str(resources.records())), "a secret is in the table"
