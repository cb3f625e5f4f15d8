"""Headless Chromium, and a person who uses the console in it. tests/deployed uses this too."""

import os
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager

from playwright.sync_api import Browser, ConsoleMessage, Dialog, Locator, Page, Request, expect, sync_playwright

PATIENCE_MILLISECONDS = 60_000

ARGUMENTS = [
    "--disable-gpu",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]

REPORT_VIOLATIONS = """
document.addEventListener("securitypolicyviolation", (event) => console.error(`violates ${event.effectiveDirective}`));
"""

SUBMIT = """([action, fields]) => {
  const form = Object.assign(document.createElement("form"), { method: "post", action });
  for (const [name, value] of Object.entries(fields)) {
    form.append(Object.assign(document.createElement("input"), { name, value }));
  }
  document.body.appendChild(form).submit();
}"""


class Visitor:
    """`faults` gathers what no page may do: errors, violations of the policy, dialogs, and requests to elsewhere."""

    def __init__(self, page: Page, url: str) -> None:
        self.page, self._root = page, url.removesuffix("/") + "/"
        self.faults: list[str] = []
        self.pages_loaded = 0
        self._answers: list[bool] = []
        self._question = ""
        self._refusals: set[tuple[str, int]] = set()
        page.add_init_script(REPORT_VIOLATIONS)
        page.on("console", self._on_message)
        page.on("pageerror", lambda error: self.faults.append(f"uncaught: {error}"))
        page.on("dialog", self._on_dialog)
        page.on("request", self._on_request)

    def open(self, address: str = "") -> None:
        self.page.goto(self._root + address)

    def sign_in(self, token: str) -> None:
        self.open()
        self.offer(token)
        expect(self.button("Sign out")).to_be_visible()

    def offer(self, token: str) -> None:
        self.page.get_by_label("API token").fill(token)
        self.press("Sign in")

    def button(self, name: str) -> Locator:
        return self.page.get_by_role("button", name=name, exact=True)

    def link(self, name: str) -> Locator:
        return self.page.get_by_role("link", name=name, exact=True)

    def press(self, name: str) -> None:
        """Clicks a button that leads to a page, and waits for that page and its script."""
        with self.page.expect_navigation():
            self.button(name).click()

    def follow(self, name: str) -> None:
        with self.page.expect_navigation():
            self.link(name).first.click()

    def go_to(self, section: str) -> None:
        with self.page.expect_navigation():
            self.page.get_by_role("navigation").get_by_role("link", name=section).click()

    def confirm(self, button: Locator) -> str:
        """Clicks a button that asks first, says yes, and gives the question."""
        with self.page.expect_navigation():
            return self._answer(button, True)

    def decline(self, button: Locator) -> str:
        return self._answer(button, False)

    def start_run(self, kind: str, partition: str = "") -> None:
        self.page.locator("summary", has_text="Start run").click()
        self.page.get_by_role("radio", name=kind).check()
        if partition:
            self.page.get_by_role("textbox", name="Partition").fill(partition)
        self.press("Start")

    def force(self, action: str, fields: dict[str, str]) -> None:
        """Sends a form that the page does not offer."""
        with self.page.expect_navigation():
            self.page.evaluate(SUBMIT, [action, fields])

    def sees(self, text: str) -> None:
        expect(self.page.get_by_role("main")).to_contain_text(text, use_inner_text=True)

    def sees_status(self, text: str) -> None:
        expect(self.page.get_by_role("status").first).to_have_text(text, ignore_case=True)

    def sees_alert(self, text: str) -> None:
        expect(self.page.get_by_role("alert")).to_contain_text(text)

    @contextmanager
    def refused(self, name: str, status: int) -> Iterator[None]:
        """The block must get this status from the page of this name, which is then no fault."""
        self._refusals.add((self._root + name, status))
        with self.page.expect_response(lambda it: it.url.partition("?")[0] == self._root + name) as response:
            yield
        assert response.value.status == status

    def _answer(self, button: Locator, agrees: bool) -> str:
        self._answers.append(agrees)
        button.click()
        assert not self._answers, "nothing was asked"
        return self._question

    def _on_dialog(self, dialog: Dialog) -> None:
        if dialog.type != "confirm" or not self._answers:
            self.faults.append(f"{dialog.type}: {dialog.message}")
            dialog.dismiss()
            return
        self._question = dialog.message
        if self._answers.pop():
            dialog.accept()
        else:
            dialog.dismiss()

    def _on_message(self, message: ConsoleMessage) -> None:
        source = message.location["url"].partition("?")[0]
        is_foreseen = any(source == url and f"status of {status}" in message.text for url, status in self._refusals)
        if message.type in ("error", "warning") and not is_foreseen:
            self.faults.append(f"{source}: {message.text}")

    def _on_request(self, request: Request) -> None:
        self.pages_loaded += request.is_navigation_request()
        if not request.url.startswith(self._root):
            self.faults.append(f"a request to {request.url}")


@contextmanager
def chromium() -> Iterator[Browser]:
    name = os.environ.get("ERPSYNC_TEST_CHROMIUM", "chromium")
    program = shutil.which(name)
    assert program, f"{name} is missing; install Chromium, or name its program in ERPSYNC_TEST_CHROMIUM"
    expect.set_options(timeout=PATIENCE_MILLISECONDS)
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=program, args=ARGUMENTS)) as browser,
    ):
        yield browser


@contextmanager
def visiting(browser: Browser, url: str) -> Iterator[Visitor]:
    """A visit with cookies of its own, which fails at its end if any page had a fault."""
    with closing(browser.new_context()) as context:
        context.set_default_timeout(PATIENCE_MILLISECONDS)
        visitor = Visitor(context.new_page(), url)
        yield visitor
        # Events arrive only during a call.
        visitor.page.title()
        assert not visitor.faults, visitor.faults
