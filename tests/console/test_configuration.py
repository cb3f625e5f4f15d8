"""From a draft to the active configuration, and back."""

from playwright.sync_api import expect
from support.program import Served
from support.systems import Systems

from .browser import Visitor

LINE_OF_THE_CURSOR = "(editor) => editor.value.slice(0, editor.selectionStart).split('\\n').length"


def test_an_error_is_shown_at_its_line_and_saves_nothing(admin: Visitor, served: Served) -> None:
    wrong = served.configuration.replace("label:", "lable:")
    line = wrong.splitlines().index("      lable: Name") + 1
    admin.go_to("Configuration")
    editor = admin.page.get_by_label("erpsync.yaml")
    expect(editor).to_have_value(served.configuration)

    editor.fill(wrong)
    with admin.refused("configuration", 400):
        admin.press("Save draft")

    admin.sees_alert("lable")
    expect(editor).to_have_value(wrong)
    expect(admin.page.locator(".gutter .marked")).to_have_text([str(line)])
    admin.link(f"Line {line}").click()
    expect(editor).to_be_focused()
    assert editor.evaluate(LINE_OF_THE_CURSOR) == line
    assert served.revisions() == {1: "active"}

    editor.fill(wrong.replace("lable: Name", "label: Code"))
    admin.press("Save draft")

    admin.sees("The draft is saved")
    assert served.revisions() == {1: "active", 2: "draft"}


def test_a_draft_is_planned_activated_and_rolled_back(admin: Visitor, served: Served, systems: Systems) -> None:
    served.run()
    requests = list(systems.requests)
    draft = served.configuration.replace("${Name}", "Één ${Name}")
    admin.go_to("Configuration")
    admin.page.get_by_label("erpsync.yaml").fill(draft)
    admin.press("Save draft")
    assert served.api("GET", "/config/revisions/2")["text"] == draft

    admin.follow("See the plan")

    expect(admin.page.get_by_role("row", name="routes.items.map.name")).to_contain_text("Één ${Name}")
    expect(admin.page.locator(".counts")).to_contain_text("6 update")
    admin.page.get_by_text("for instance").first.click()
    admin.sees("Één Easel")
    assert served.revisions() == {1: "active", 2: "draft"}
    assert systems.requests == requests

    admin.press("Activate")

    assert served.revisions() == {1: "earlier", 2: "active"}
    assert served.last_action() == ("admin", "activated")
    served.run()
    assert systems.products == {code: f"Één {name}" for code, name in systems.all_items().items()}

    admin.confirm(admin.button("Roll back to this"))

    expect(admin.page.get_by_label("erpsync.yaml")).to_have_value(served.configuration)
    assert served.last_action() == ("admin", "rolled_back")
    served.run()
    assert systems.products == systems.all_items()


def test_a_draft_that_somebody_saved_meanwhile_is_not_overwritten(admin: Visitor, served: Served) -> None:
    mine, theirs = (served.configuration.replace("${Name}", f"{whose} ${{Name}}") for whose in ("My", "Their"))
    admin.go_to("Configuration")
    admin.page.get_by_label("erpsync.yaml").fill(mine)
    served.apply(theirs)

    with admin.refused("configuration", 409):
        admin.press("Save draft")

    expect(admin.page.get_by_label("erpsync.yaml")).to_have_value(mine)
    assert served.api("GET", f"/config/revisions/{max(served.revisions())}")["text"] == theirs


def test_a_webhook_url_is_copied(admin: Visitor, served: Served) -> None:
    served.apply(f"{served.configuration}public_url: {served.url}\n", activate=True)
    admin.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    admin.go_to("Connections")

    admin.button("Copy").click()

    expect(admin.button("Copied")).to_be_visible()
    assert admin.page.evaluate("navigator.clipboard.readText()") == f"{served.url}/hooks/erp"
