"""What other systems send is shown as text. Every test's visit also fails on a dialog or a violation of the policy."""

from urllib.parse import urlencode

from playwright.sync_api import expect
from support.program import Served
from support.systems import REFUSAL, Systems

from .browser import Visitor

SCRIPT = "<script>alert(1)</script>"
KEY = "\"'><img src=x onerror=alert(4)>&a=#"

ADD_INLINE_SCRIPT = """() => {
  document.body.append(Object.assign(document.createElement("script"), { text: "document.title = 'ran'" }));
}"""


def assert_has_no_foreign_markup(visitor: Visitor) -> None:
    expect(visitor.page.locator("body script, img[src=x], [onerror], h1:text-is('No name')")).to_have_count(0)


def test_a_name_and_an_error_in_html_are_text_on_every_page(admin: Visitor, served: Served, systems: Systems) -> None:
    served.run()
    systems.items["nl"] |= {"N1": SCRIPT, KEY: SCRIPT}
    systems.refused_names = {SCRIPT}
    run = served.run()["run"]
    served.apply(served.configuration.replace("${Name}", f"</textarea>{SCRIPT} ${{Name}}"))
    here = "route=items&partition=nl"
    pages = {
        "": [REFUSAL],
        "runs": ["full run"],
        f"run?id={run}": ["items (nl)"],
        "partitions": ["version 2"],
        f"partition?{here}": ["Version 2"],
        f"rows?{here}": [SCRIPT, KEY],
        f"diff?{here}&from=1&to=2": [SCRIPT, KEY],
        "queue": [SCRIPT, KEY, "<html><body>"],
        f"queue?{urlencode({'error': KEY})}": ["No entry matches"],
        f"records?{urlencode({'text': SCRIPT})}": [SCRIPT, KEY],
        f"record?{here}&key=N1": [SCRIPT, REFUSAL],
        "configuration": ["History"],
        "plan": [SCRIPT, "for instance"],
        "connections": ["/hooks/erp"],
        "tokens": ["reader"],
        "audit": ["full run of items"],
    }

    for address, texts in pages.items():
        admin.open(address)
        for text in texts:
            admin.sees(text)
        assert_has_no_foreign_markup(admin)

    with admin.refused("run", 404):
        admin.open(f"run?{urlencode({'id': SCRIPT})}")
    admin.sees_alert(SCRIPT)
    assert_has_no_foreign_markup(admin)


def test_a_key_in_html_survives_links_and_forms(admin: Visitor, served: Served, systems: Systems) -> None:
    systems.items["nl"] |= {"N1": SCRIPT, KEY: SCRIPT}
    systems.refused_names = {SCRIPT}
    served.run()
    admin.go_to("Records")
    admin.page.get_by_label("Key or label").fill("alert(1)")
    admin.press("Find")
    admin.follow(f"{KEY} {SCRIPT}")
    expect(admin.page).to_have_title(f"{KEY} · erpsync")
    assert_has_no_foreign_markup(admin)

    systems.refused_names.clear()
    admin.press("Retry")

    admin.sees("The pass has delivered 1 record")
    assert systems.products[KEY] == SCRIPT


def test_the_policy_stops_an_inline_script_and_the_visit_notices(admin: Visitor) -> None:
    with admin.page.expect_console_message(lambda message: message.text == "violates script-src-elem"):
        admin.page.evaluate(ADD_INLINE_SCRIPT)

    expect(admin.page).to_have_title("Execution · erpsync")
    assert any("violates script-src-elem" in fault for fault in admin.faults)
    admin.faults.clear()
