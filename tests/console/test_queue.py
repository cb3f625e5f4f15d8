"""Fixing what the shop has refused."""

from playwright.sync_api import expect
from support.program import Served
from support.systems import Systems

from .browser import Visitor


def test_an_entry_is_retried_once_the_shop_is_fixed(filled: Served, admin: Visitor, systems: Systems) -> None:
    admin.follow("1 waiting")
    admin.sees("422 Unprocessable Entity")
    expect(admin.button("Retry selected")).to_be_disabled()
    assert "N5" not in systems.products

    systems.refused_names.clear()
    admin.page.get_by_label("Select N5").check()
    admin.sees("1 selected")
    admin.press("Retry selected")

    admin.sees("has delivered 1 record, and left 0")
    admin.sees("The queue is empty")
    assert systems.products["N5"] == ""
    assert filled.listed("/routes/items/queue") == []
    assert ("admin", "retried") in [(entry["actor"], entry["action"]) for entry in filled.listed("/audit")]


def test_an_entry_is_retried_once_the_mapping_is_fixed(filled: Served, admin: Visitor, systems: Systems) -> None:
    admin.go_to("Configuration")
    admin.page.get_by_label("erpsync.yaml").fill(filled.configuration.replace("${Name}", "Item ${Code}"))
    admin.press("Save draft")
    admin.follow("See the plan")
    admin.press("Activate")
    admin.go_to("Queue")
    admin.follow("N5")
    admin.sees("The target's answer: 422")
    expect(admin.link("Open in the source")).to_have_attribute("href", f"{systems.url}/erp/nl/items/N5")

    admin.press("Retry")

    admin.sees("The queue is empty")
    assert systems.products["N5"] == "Item N5"


def test_only_the_selected_entries_are_skipped(admin: Visitor, served: Served, systems: Systems) -> None:
    systems.refused_names = {"Anvil", "Bolt", "Chain"}
    served.run()
    admin.go_to("Queue")

    admin.page.get_by_label("Select all 3").check()
    admin.page.get_by_label("Select N2").uncheck()
    admin.sees("2 selected")
    expect(admin.page.get_by_label("Select all 3")).to_be_checked(indeterminate=True)
    admin.press("Skip selected")

    admin.sees("Skipped 2 entries")
    assert [entry["key"] for entry in served.listed("/routes/items/queue")] == ["N2"]
    assert [entry["key"] for entry in served.listed("/routes/items/queue?status=skip")] == ["N1", "N3"]
    assert sorted(systems.products) == ["B1", "B2", "N4"]


def test_synchronizing_is_shown_until_the_pass_ends(admin: Visitor, served: Served, systems: Systems) -> None:
    served.run(no_deliver=True)
    admin.go_to("Queue")

    with systems.stalled():
        admin.press("Synchronize queue")
        expect(admin.button("Synchronizing…")).to_be_disabled()

    admin.sees("The queue is empty")
    expect(admin.button("Synchronize queue")).to_be_enabled()
    assert systems.products == systems.all_items()
