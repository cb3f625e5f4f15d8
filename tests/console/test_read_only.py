"""Somebody with both permissions at `read`."""

import json
import re

import pytest
from playwright.sync_api import expect
from support.program import Served
from support.systems import Systems

from .browser import Visitor

ENTRY = json.dumps(["items", "nl", "N5"])
TOOLTIP = "(control) => getComputedStyle(control, '::after').content"

CONTROLS = [
    ("", "execution", ["items is active", "Start run", "Approve deletes"]),
    ("partition?route=items&partition=be", "execution", ["Incremental run", "Full run", "Approve deletes"]),
    ("queue", "execution", ["Synchronize queue", "Retry selected", "Skip selected"]),
    ("record?route=items&partition=nl&key=N5", "execution", ["Retry", "Skip"]),
    ("verification?route=items", "execution", ["Verify", "Repair"]),
    ("configuration", "configuration", ["Save draft", "Roll back to this", "Tokens"]),
    ("plan", "configuration", ["Activate"]),
]


@pytest.fixture
def busy(filled: Served, systems: Systems) -> Served:
    """Every control has something to work on, and a retry would succeed."""
    filled.apply(filled.configuration.replace("${Name}", "Second ${Name}"), activate=True)
    filled.apply(filled.configuration.replace("${Name}", "Third ${Name}"))
    systems.refused_names.clear()
    return filled


def everything(served: Served, systems: Systems) -> list[object]:
    paths = ["/routes", "/runs", "/routes/items/queue", "/config/revisions", "/tokens", "/audit"]
    return [*map(served.listed, paths), dict(systems.products), list(systems.requests)]


def test_controls_are_disabled_and_say_why(busy: Served, reader: Visitor, systems: Systems) -> None:
    before = everything(busy, systems)

    for address, permission, names in CONTROLS:
        reader.open(address)
        pages_loaded = reader.pages_loaded
        why = re.compile(f"needs a token with the permission {permission} full")
        for name in names:
            control = reader.button(name).or_(reader.page.get_by_role("switch", name=name))
            expect(control).to_be_disabled()
            expect(control).to_have_accessible_description(why)
            control.click(force=True)
            expect(control).to_be_focused()
            assert why.search(control.evaluate(TOOLTIP)), name
            control.press("Enter")
            # The reason would cover the next control.
            control.blur()
            reader.page.mouse.move(0, 0)
        assert reader.pages_loaded == pages_loaded, address

    reader.open("configuration")
    expect(reader.page.get_by_label("erpsync.yaml")).not_to_be_editable()
    assert everything(busy, systems) == before


def test_forced_forms_are_refused_and_change_nothing(busy: Served, reader: Visitor, systems: Systems) -> None:
    before = everything(busy, systems)
    proof = reader.page.locator("[name=proof]").first.input_value()
    forms = [
        ("execution", "switch", {"route": "items", "to": "active"}),
        ("execution", "start", {"route": "items", "type": "full"}),
        ("execution", "start", {"route": "items", "type": "full", "partition": "be", "approved_deletes": "2"}),
        ("execution", "cancel", {"id": busy.listed("/runs")[0]["run"]}),
        ("execution", "synchronize", {}),
        ("execution", "mend", {"do": "retry", "entry": ENTRY}),
        ("execution", "mend", {"do": "skip", "entry": ENTRY}),
        ("execution", "link", {"route": "items", "partition": "nl", "key": "N5", "id": "N5"}),
        ("execution", "assume-live", {"route": "items"}),
        ("configuration", "configuration", {"base": "3", "text": busy.configuration}),
        ("configuration", "activate", {"revision": "3"}),
        ("configuration", "rollback", {}),
        ("configuration", "connect", {"connection": "erp"}),
        ("configuration", "tokens", {"name": "admin"}),
    ]

    for permission, action, fields in forms:
        with reader.refused(action, 403):
            reader.force(action, {**fields, "proof": proof})
        reader.sees_alert(f"needs a token with the permission {permission} full")

    assert everything(busy, systems) == before
