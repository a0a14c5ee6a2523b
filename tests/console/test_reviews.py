"""A review takes effect or is refused, and an alert is explained by the posts that it rests on."""

from playwright.sync_api import expect

from tests.console.test_desk import click_button
from tests.console.test_verdicts import answer_dialogs
from tests.engine.test_claims import HOAX, UNRELATED_NEWS
from tests.events import make_post, make_review, make_verdict

ALERT_EVENTS = make_post("1", "ann", text=HOAX), make_verdict("1")


def test_another_persons_review_is_replaced_only_after_a_question(
    console_page, other_console_page, page
):
    console_page.send_events(*ALERT_EVENTS)
    console_page.open_view("incident")
    other_console_page.open_view("user", reviewer_name="Bo", user="ann")
    click_button(other_console_page.page, "Dismiss")
    expect(page.get_by_text("Since you opened this: dismissed by Bo")).to_be_visible()
    messages = answer_dialogs(page, accept=True)
    click_button(page, "Confirm")
    expect(page.get_by_text("alert confirmed")).to_be_visible()
    assert messages == ["This was dismissed meanwhile by Bo. Replace that?"]


def test_a_second_dismissal_corrects_the_note(console_page, page):
    console_page.send_events(*ALERT_EVENTS)
    console_page.open_view("user", user="ann")
    for note in "a satyr account", "a satire account":
        page.get_by_role("group", name="Review").get_by_label("Note").fill(note)
        click_button(page, "Dismiss")
        expect(page.locator(".lead")).to_have_text(f"The alert was dismissed by Ann: {note}")
    expect(page.get_by_label("Its reviews").get_by_role("listitem")).to_have_count(2)


def test_a_dismissed_alert_whose_evidence_has_gone_cannot_be_confirmed(console_page, page):
    cleared = make_verdict("1", rumour=False, minute=200)
    console_page.send_events(*ALERT_EVENTS, make_review("ann", "dismissed"), cleared)
    console_page.open_view("user", user="ann")
    expect(page.get_by_role("button", name="Confirm")).to_be_disabled()
    expect(page.locator(".lead")).to_contain_text("No evidence stands against them now")
    body = {"incident": console_page.incident, "user_id": "ann", "decision": "confirmed"}
    assert "no evidence stands" in console_page.api.post("/reviews", json=body).json()["detail"]


def test_a_new_alert_after_a_dismissal_is_explained_by_the_new_evidence(console_page, page):
    console_page.send_events(
        make_post("0", "ann", minute=-1, text=UNRELATED_NEWS),
        *ALERT_EVENTS,
        make_review("ann", "dismissed"),
        make_verdict("0", minute=200),
    )
    for view in "incident", "user":
        console_page.open_view(view, user="ann")
        expect(page.locator(".grounds .text")).to_have_text([UNRELATED_NEWS])
    click_button(page, "Confirm")
    expect(page.get_by_text("alert confirmed")).to_be_visible()
    expect(page.locator(".grounds .text")).to_have_text([UNRELATED_NEWS])


def test_an_alerts_row_keeps_its_quoted_post_and_the_text_selection(console_page, page):
    console_page.send_events(*ALERT_EVENTS)
    console_page.open_view("incident")
    page.locator(".grounds .text").select_text()
    later_post = make_post("2", "ann", minute=61, text=UNRELATED_NEWS)
    console_page.send_events(later_post, make_verdict("2", minute=62))
    console_page.force_poll()
    expect(page.get_by_text("2 distinct suspect claims")).to_be_visible()
    assert page.evaluate("String(getSelection())").strip() == HOAX
