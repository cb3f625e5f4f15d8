"""A day's job with no mouse."""

from playwright.sync_api import Locator, expect
from support.program import Served
from support.systems import Systems

from .browser import Visitor

MOST_TABS = 60
HAS_FOCUS = "(control) => control === document.activeElement"


def tab_to(visitor: Visitor, control: Locator) -> None:
    for _ in range(MOST_TABS):
        if control.evaluate(HAS_FOCUS):
            expect(control).to_be_in_viewport()
            expect(control).not_to_have_css("outline-style", "none")
            return
        visitor.page.keyboard.press("Tab")
    raise AssertionError(f"Tab does not reach {control}")


def enter(visitor: Visitor, control: Locator) -> None:
    tab_to(visitor, control)
    with visitor.page.expect_navigation():
        visitor.page.keyboard.press("Enter")


def test_signing_in_running_retrying_and_resuming(stranger: Visitor, served: Served, systems: Systems) -> None:
    page, keyboard = stranger.page, stranger.page.keyboard
    systems.refused_names = {"Bolt"}
    stranger.open()
    expect(page.get_by_label("API token")).to_be_focused()
    keyboard.type(served.admin_token)
    enter(stranger, stranger.button("Sign in"))

    tab_to(stranger, stranger.link("Skip to the content"))
    keyboard.press("Enter")
    expect(page.get_by_role("main")).to_be_focused()

    menu = page.locator("summary", has_text="Start run")
    tab_to(stranger, menu)
    keyboard.press("Enter")
    tab_to(stranger, page.get_by_role("radio", name="Incremental"))
    keyboard.press("Escape")
    expect(stranger.button("Start")).to_be_hidden()
    expect(menu).to_be_focused()
    for key in ("Enter", "Tab", "ArrowDown"):
        keyboard.press(key)
    enter(stranger, stranger.button("Start"))

    enter(stranger, stranger.link("See what is left in the queue"))
    assert [run["type"] for run in served.listed("/runs")] == ["full"]
    systems.refused_names.clear()
    tab_to(stranger, page.get_by_label("Select N2"))
    keyboard.press("Space")
    enter(stranger, stranger.button("Retry selected"))
    stranger.sees("has delivered 1 record")
    page.wait_for_load_state()
    stranger.sees("The queue is empty")
    assert systems.products == systems.all_items()

    enter(stranger, stranger.link("Execution"))
    switch = page.get_by_role("switch", name="items")
    tab_to(stranger, switch)
    keyboard.press("Space")
    expect(switch).to_be_checked()
    expect(switch).to_be_focused()
    assert not served.route()["paused"]

    enter(stranger, stranger.button("Sign out"))
    assert page.context.cookies() == []


def test_the_focus_stays_when_a_live_page_changes(admin: Visitor, served: Served, systems: Systems) -> None:
    with systems.stalled():
        served.api("POST", "/routes/items/runs", {})
        admin.open("runs")
        tab_to(admin, admin.link("items"))

    expect(admin.page.get_by_role("row", name="items")).to_contain_text("succeeded", ignore_case=True)
    expect(admin.link("items")).to_be_focused()
