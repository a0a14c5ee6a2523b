"""A verdict lands on the threads that the person meant, and replaces nothing that they missed."""

import pytest
from playwright.sync_api import expect

from tests.console.test_desk import click_button
from tests.engine.test_claims import HOAX
from tests.events import make_fact_check, make_post, make_verdict


def make_threads(indices):
    """Return a root post of one claim for each of `indices`, which is also its id and minute."""
    return [make_post(f"t{index}", f"u{index}", minute=index, text=HOAX) for index in indices]


def get_rulings(console_page):
    """Return every ruling that each thread of the claim `t0` has had, by thread id."""
    judging = console_page.api.get("/judging", params={"claim": "t0"}).json()
    return {
        thread["id"]: [judging["verdicts"][index]["ruling"] for index in thread["verdict_indices"]]
        for thread in judging["threads"]
    }


def send_ruling(console_page, ruling, thread_ids, by="Bo"):
    """Send `ruling` on `thread_ids` through the API, replacing any other verdict."""
    body = {"ruling": ruling, "threads": dict.fromkeys(thread_ids, 0), "by": by, "replace": True}
    response = console_page.api.post("/rulings", json=body | {"incident": console_page.incident})
    response.raise_for_status()


def press_verdict(page, label):
    """Press the verdict button `label`, and wait until the page shows it as pressed."""
    click_button(page, label)
    expect(page.get_by_role("button", name=label, pressed=True)).to_be_visible()


def answer_dialogs(page, accept):
    """Accept or dismiss each dialog of `page`, and return a list that collects their messages."""
    messages = []

    def answer_dialog(dialog):
        messages.append(dialog.message)
        dialog.accept() if accept else dialog.dismiss()

    page.on("dialog", answer_dialog)
    return messages


def test_ticks_and_the_note_outlast_going_back_paging_and_a_reload(console_page, page):
    console_page.send_events(*make_threads(range(60)))
    console_page.open_view("claim", claim="t0")
    page.get_by_label("Include thread t1", exact=True).uncheck()
    page.get_by_label("Note").fill("the port denies it")
    page.get_by_role("link", name="Thread, 1 post").first.click()
    expect(page.get_by_role("heading", name="The conversation")).to_be_visible()
    page.go_back()
    page.get_by_role("link", name="Next").click()
    page.get_by_label("Include thread t55").uncheck()
    page.reload()
    expect(page.get_by_label("Note")).to_have_value("the port denies it")
    expect(page.get_by_text("for the 58 ticked threads, 50 of them on other pages")).to_be_visible()
    press_verdict(page, "False")
    unjudged_ids = [thread for thread, rulings in get_rulings(console_page).items() if not rulings]
    assert unjudged_ids == ["t1", "t55"]
    expect(page.locator(".history > li")).to_contain_text("the port denies itOn 58 threads")


def test_replies_open_inside_the_claim_and_stay_open(console_page, page):
    reply = make_post("r", "bo", thread="t1", minute=5, text="I live there, and heard nothing")
    console_page.send_events(*make_threads(range(2)), reply)
    console_page.open_view("claim", claim="t0")
    click_button(page, "Replies")
    console_page.force_poll()
    expect(page.locator(".member", has_text="u1")).to_contain_text("heard nothing")


def test_a_thread_that_was_left_out_stays_unticked_when_a_later_one_is_confirmed(
    console_page, page
):
    console_page.send_events(*make_threads(range(130)))
    send_ruling(console_page, "false", [f"t{index}" for index in range(129)])
    console_page.send_events(*make_threads([130]))
    console_page.open_view("claim", claim="t0")
    expect(page.get_by_text("The last verdict was False by Bo")).to_contain_text(
        "1 new thread since"
    )
    expect(page.locator(".member .who").nth(0)).to_have_text("u130")
    expect(page.locator(".member").nth(1)).to_contain_text("left out of the last verdict")
    expect(page.get_by_label("Include thread t130")).to_be_in_viewport()
    press_verdict(page, "False")
    rulings = get_rulings(console_page)
    assert (rulings["t0"], rulings["t129"], rulings["t130"]) == (["false"], [], ["false"])


def test_a_correction_takes_a_whole_group_and_says_what_it_replaces(console_page, page):
    console_page.send_events(*make_threads(range(3)))
    send_ruling(console_page, "false", ["t0", "t1"])
    console_page.send_events(*make_threads([3]))
    console_page.open_view("claim", claim="t0")
    page.get_by_label("False (0 of 2)").click()
    expect(page.get_by_text("for the 3 ticked threads. It replaces False on 2.")).to_be_visible()
    press_verdict(page, "Proved true")
    assert [rulings[-1:] for rulings in get_rulings(console_page).values()] == [
        ["proved true"],
        ["proved true"],
        [],
        ["proved true"],
    ]


def test_a_thread_that_arrives_is_not_ticked_until_the_person_asks_for_it(console_page, page):
    console_page.send_events(*make_threads(range(2)))
    console_page.open_view("claim", claim="t0")
    console_page.send_events(*make_threads([2]))
    console_page.force_poll()
    expect(page.get_by_text("for the 2 ticked threads")).to_be_visible()
    click_button(page, "Show 1 new")
    expect(page.get_by_text("for the 3 ticked threads")).to_be_visible()


@pytest.mark.parametrize(
    ("accept", "expected_rulings"), [(False, ["non-rumour"]), (True, ["non-rumour", "false"])]
)
def test_a_verdict_that_only_a_poll_has_shown_is_replaced_only_after_a_question(
    console_page, other_console_page, page, accept, expected_rulings
):
    console_page.send_events(*make_threads(range(2)))
    console_page.open_view("claim", claim="t0")
    other_console_page.open_view("thread", reviewer_name="Ann", thread="t1")
    press_verdict(other_console_page.page, "Not a rumour")
    console_page.force_poll()
    expect(
        page.get_by_text("Since you opened this: Not a rumour by Ann on 1 thread")
    ).to_be_visible()
    messages = answer_dialogs(page, accept)
    click_button(page, "False")
    expect(page.get_by_role("status")).to_contain_text("Sent: False" if accept else "Not sent")
    assert messages == ["This was judged meanwhile by Ann (non-rumour) on 1 thread. Replace that?"]
    assert get_rulings(console_page)["t1"] == expected_rulings


def test_an_acknowledged_verdict_is_replaced_without_a_question(console_page, page):
    console_page.send_events(*make_threads([0]))
    console_page.open_view("thread", thread="t0")
    send_ruling(console_page, "non-rumour", ["t0"])
    console_page.force_poll()
    click_button(page, "Seen")
    press_verdict(page, "False")
    assert get_rulings(console_page) == {"t0": ["non-rumour", "false"]}


def test_two_clients_without_names_conflict(console_page):
    console_page.send_events(*make_threads([0]))
    body = {"incident": console_page.incident, "ruling": "false", "threads": {"t0": 0}}
    responses = [console_page.api.post("/rulings", json=body) for _ in range(2)]
    assert [response.status_code for response in responses] == [202, 409]
    assert responses[1].json()["counts"] == {"t0": 1}


def test_a_double_click_and_a_repeated_press_record_one_verdict(console_page, page):
    console_page.send_events(*make_threads([0]))
    console_page.open_view("thread", thread="t0")
    page.get_by_role("button", name="False").dblclick()
    expect(page.get_by_role("listitem")).to_have_count(1)
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("your verdict is already False")
    assert get_rulings(console_page) == {"t0": ["false"]}


def test_withdrawing_skips_the_threads_that_have_no_verdict(console_page, page):
    console_page.send_events(*make_threads(range(2)))
    send_ruling(console_page, "false", ["t0"])
    console_page.open_view("claim", claim="t0")
    page.get_by_label("Include thread t1").check()
    click_button(page, "Withdraw")
    expect(page.get_by_role("status")).to_contain_text("Withdrawn, for 1 thread")
    assert get_rulings(console_page) == {"t0": ["false", "withdrawn"], "t1": []}


def test_the_history_has_every_verdict_with_its_threads_and_the_heading_has_the_latest(
    console_page, page
):
    console_page.send_events(*make_threads(range(3)), make_verdict("t2", veracity="false"))
    for ruling in "unverified", "false", "unverified":
        send_ruling(console_page, ruling, ["t0", "t1"], by="نور")
    console_page.open_view("claim", claim="t0")
    expect(page.locator("section", has=page.locator("h1"))).to_contain_text("Unverified: 2False: 1")
    items = page.locator(".history > li")
    expect(items).to_contain_text(["Unverified by", "False by", "Unverified by", "from the source"])
    expect(items.first).to_contain_text("On 2 threads, by u0, u1")
    expect(items.first.locator("bdi").first).to_have_text("نور")


def test_every_matching_fact_check_is_shown(console_page, page):
    fact_checks = (
        make_fact_check(HOAX, by="Port Desk"),
        make_fact_check(f"{HOAX} tonight", by="Harbour Checks"),
    )
    console_page.send_events(*make_threads([0]), *fact_checks)
    for view in "claim", "thread":
        console_page.open_view(view, claim="t0", thread="t0")
        expect(page.get_by_text("Fact-check ·")).to_contain_text(["Port Desk", "Harbour Checks"])
