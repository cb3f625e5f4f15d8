from collections.abc import Iterator
from pathlib import Path

import pytest
from playwright.sync_api import Browser

from .browser import Visitor, chromium, visiting
from .program import Served, serving
from .systems import Systems, running


@pytest.fixture
def systems() -> Iterator[Systems]:
    with running() as systems:
        yield systems


@pytest.fixture
def served(systems: Systems, tmp_path: Path) -> Iterator[Served]:
    """Has the route `items` of erpsync.yaml, which is paused and has never run."""
    with serving(tmp_path, systems.url) as served:
        yield served


@pytest.fixture
def filled(served: Served, systems: Systems) -> Served:
    """After two runs: the shop has all items but N5, which it refuses, and the deletes of company `be` are held."""
    served.run()
    systems.items["nl"]["N5"] = ""
    systems.items["be"].clear()
    totals = served.run()["totals"]
    assert (totals["left_in_queue"], totals["held_deletes"]) == (1, 2)
    return served


@pytest.fixture(scope="session")
def browser() -> Iterator[Browser]:
    with chromium() as browser:
        yield browser


@pytest.fixture
def stranger(browser: Browser, served: Served) -> Iterator[Visitor]:
    with visiting(browser, served.url) as visitor:
        yield visitor


@pytest.fixture
def admin(browser: Browser, served: Served) -> Iterator[Visitor]:
    with visiting(browser, served.url) as visitor:
        visitor.sign_in(served.admin_token)
        yield visitor


@pytest.fixture
def reader(browser: Browser, served: Served) -> Iterator[Visitor]:
    with visiting(browser, served.url) as visitor:
        visitor.sign_in(served.reader_token)
        yield visitor
