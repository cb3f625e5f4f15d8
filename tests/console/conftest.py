from collections.abc import Iterator

import pytest
from playwright.sync_api import Browser
from support.program import Served
from support.systems import Systems

from .browser import Visitor, chromium, visiting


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
