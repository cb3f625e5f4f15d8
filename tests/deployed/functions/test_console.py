"""The console in Chromium, through the api function. Its address here has a prefix, which all links must keep."""

from console.browser import chromium, visiting
from harness.forwarder import forwarding
from harness.lambdas import Lambdas
from harness.resources import Resources
from harness.sandbox import Sandbox, items
from harness.user import User


def test_signing_in_and_a_run(user: User, lambdas: Lambdas, resources: Resources, sandbox: Sandbox) -> None:
    sandbox.put(items(3))

    origin = user.api_url.partition("/lambda-url")[0]
    with (
        forwarding(user.api_url, origin, one_at_a_time=True) as url,
        chromium() as browser,
        visiting(browser, url) as visitor,
    ):
        visitor.sign_in(user.token)
        [cookie] = visitor.page.context.cookies()
        visitor.start_run("Full")
        visitor.sees_status("running")
        assert sandbox.product_names() == {}

        lambdas.work_off_queue()

        visitor.sees_status("succeeded")

    assert sandbox.product_names() == items(3)
    assert [(run["type"], run["state"]) for run in user.erpsync("runs")] == [("full", "succeeded")]
    assert cookie["httpOnly"]
    assert cookie["value"] not in lambdas.log("api") + str(resources.records())
