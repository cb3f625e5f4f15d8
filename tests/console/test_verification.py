"""Finding and mending what somebody has changed in the shop."""

from support.program import Served
from support.systems import Systems

from .browser import Visitor
from .test_markup import KEY, SCRIPT, assert_has_no_foreign_markup


def test_a_mismatch_is_shown_as_text_and_repaired_once_that_is_confirmed(
    admin: Visitor, served: Served, systems: Systems
) -> None:
    served.run()
    systems.products |= {"N1": SCRIPT, KEY: "Theirs"}
    admin.open()
    admin.follow("never verified")
    admin.press("Verify")
    admin.follow("See the records that do not match")
    for text in ('"Anvil"', SCRIPT, KEY):
        admin.sees(text)
    assert_has_no_foreign_markup(admin)

    admin.decline(admin.button("Repair"))
    assert served.last_action() == ("admin", "started") and systems.products["N1"] == SCRIPT
    assert "overwrites what differs" in admin.confirm(admin.button("Repair"))

    admin.sees("Repaired")
    assert systems.products == systems.all_items() | {KEY: "Theirs"}
