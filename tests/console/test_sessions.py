"""Signing in, and the ends of a session."""

from playwright.sync_api import expect
from support.program import Served
from support.systems import Systems

from .browser import Visitor


def test_a_token_signs_in_and_leads_to_the_page_that_was_asked_for(stranger: Visitor, served: Served) -> None:
    stranger.open("queue?route=items")
    with stranger.refused("sign-in", 401):
        stranger.offer(served.admin_token[:-1])
    stranger.sees_alert("unknown, expired or revoked")
    assert stranger.page.context.cookies() == []

    stranger.offer(served.admin_token)

    expect(stranger.page).to_have_url(f"{served.url}/queue?route=items")
    expect(stranger.page.get_by_role("banner")).to_contain_text("admin")
    [cookie] = stranger.page.context.cookies()
    assert (cookie["httpOnly"], cookie["sameSite"]) == (True, "Lax")
    assert stranger.page.evaluate("document.cookie") == ""
    assert served.admin_token not in cookie["value"] + stranger.page.content() + served.log.read_text()


def test_signing_out_ends_the_session_for_a_kept_cookie_too(admin: Visitor) -> None:
    kept = admin.page.context.cookies()

    admin.press("Sign out")
    assert admin.page.context.cookies() == []
    admin.page.context.add_cookies(kept)
    admin.open("runs")

    expect(admin.button("Sign in")).to_be_visible()


def test_revoking_a_token_ends_its_session(admin: Visitor, reader: Visitor, served: Served, systems: Systems) -> None:
    admin.go_to("Configuration")
    admin.follow("Tokens")
    with systems.stalled():
        reader.open("run?id=" + served.api("POST", "/routes/items/runs", {})["run"])
        reader.sees_status("running")

        admin.confirm(admin.page.get_by_role("row", name="reader").get_by_role("button", name="Revoke"))

        # The open page finds out by itself.
        expect(reader.button("Sign in")).to_be_visible()
    assert [token["name"] for token in served.listed("/tokens")] == ["admin"]
    assert served.last_action() == ("admin", "revoked_token")
    with reader.refused("sign-in", 401):
        reader.offer(served.reader_token)


def test_a_form_without_the_proof_of_its_session_is_refused(admin: Visitor, reader: Visitor, served: Served) -> None:
    for proof in ("", reader.page.locator("[name=proof]").first.input_value()):
        with admin.refused("switch", 403):
            admin.force("switch", {"route": "items", "to": "active", "proof": proof})
        admin.sees_alert("not sent from a page of this session")
    assert served.route()["paused"]
