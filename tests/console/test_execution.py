"""Switching routes, running them, and approving deletes."""

from playwright.sync_api import expect
from support.program import Served, eventually
from support.systems import Systems

from .browser import Visitor


def test_resuming_a_route_delivers_what_waits(admin: Visitor, served: Served, systems: Systems) -> None:
    served.run(no_deliver=True)
    admin.open()
    admin.sees("6 waiting")
    switch = admin.page.get_by_role("switch", name="items")
    expect(switch).not_to_be_checked()
    assert systems.products == {}

    switch.click()

    expect(switch).to_be_checked()
    eventually(lambda: systems.products == systems.all_items(), "the shop to have all items")
    assert not served.route()["paused"]
    assert served.last_action() == ("admin", "resumed")

    switch.click()

    expect(switch).not_to_be_checked()
    assert served.route()["paused"]


def test_a_full_run_is_watched_to_its_end(admin: Visitor, served: Served, systems: Systems) -> None:
    with systems.stalled():
        admin.start_run("Full")
        admin.sees_status("running")
        admin.sees("0 of 2 partitions read")
        pages_loaded = admin.pages_loaded

    admin.sees_status("succeeded")

    assert admin.pages_loaded == pages_loaded
    expect(admin.page.locator("dt:text-is('Delivered') + dd")).to_have_text("6")
    expect(admin.page.get_by_role("row", name="items (nl)")).to_contain_text("+4")
    expect(admin.button("Cancel run")).to_have_count(0)
    assert systems.products == systems.all_items()
    assert [(run["type"], run["state"]) for run in served.listed("/runs")] == [("full", "succeeded")]
    assert served.route()["paused"]
    admin.go_to("Audit")
    expect(admin.page.get_by_role("row", name="full run of items")).to_contain_text("admin")


def test_a_run_of_one_partition_leaves_the_other(admin: Visitor, systems: Systems) -> None:
    admin.start_run("Incremental", partition="be")

    admin.sees_status("succeeded")
    assert systems.products == systems.items["be"]
    assert "GET /erp/nl/items" not in systems.requests


def test_a_cancelled_run_delivers_nothing(admin: Visitor, served: Served, systems: Systems) -> None:
    with systems.stalled():
        admin.start_run("Full")
        admin.press("Cancel run")

    admin.sees_status("cancelled")
    assert [run["state"] for run in served.listed("/runs")] == ["cancelled"]
    assert systems.products == {}


def test_held_deletes_go_only_when_they_are_approved(filled: Served, admin: Visitor, systems: Systems) -> None:
    attention = admin.page.get_by_role("region", name="Needs a person")
    expect(attention).to_contain_text("the source no longer has 2 rows")
    admin.follow("Show rows")
    expect(admin.page.get_by_role("rowheader")).to_have_text(["B1", "B2"])
    admin.go_to("Execution")

    assert "2 rows" in admin.decline(admin.button("Approve deletes"))
    assert len(filled.listed("/runs")) == 2
    assert {"B1", "B2"} < systems.products.keys()

    admin.confirm(admin.button("Approve deletes"))

    expect(admin.page.locator("dt:text-is('Deleted') + dd")).to_have_text("2")
    assert sorted(systems.products) == ["N1", "N2", "N3", "N4"]
    assert filled.route()["held_deletes"] == 0
    assert filled.last_action() == ("admin", "approved_deletes")
    admin.go_to("Execution")
    expect(attention).to_have_count(0)
