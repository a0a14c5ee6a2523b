"""Rankings by spread, chart marks and evidence pages. The posts are synthetic."""

import re

import pytest

from spreadwatch import Erase, SpreadwatchError, load_model
from spreadwatch.console.write_up import render_write_up
from spreadwatch.core.events import encode_json
from spreadwatch.output.accounts import format_concentration, print_account
from spreadwatch.output.claims import print_claim
from spreadwatch.output.evidence_report import render_claim_report, render_user_report
from spreadwatch.queries.incident import IncidentQueries
from spreadwatch.queries.incident.evidence import MAX_POSTS
from spreadwatch.queries.incident.marks import MAX_MARKS, build_marks
from spreadwatch.queries.incident.users import Concentration
from spreadwatch.queries.post_urls import build_profile_url
from tests.engine.test_claims import HOAX, HOAX_DENIAL, HOAX_REWORDING, UNRELATED_NEWS
from tests.events import (
    build_reference_store,
    make_delete,
    make_fact_check,
    make_post,
    make_review,
    make_timestamp,
    make_verdict,
)

STARTER_MODEL = load_model("starter")
OTHER_HOAX = "The Ostrel dam has cracked and the council is hiding it from residents"
TWEET_ID = "1366357566873600000"  # its time is within a day of `START_TIME`
PROVENANCE = {"version": "1", "source": "test", "command": "test"}


def open_incident(*events):
    """Return the queries on an incident of `events`, scored by the starter model."""
    return IncidentQueries(build_reference_store(events, STARTER_MODEL), "flood", STARTER_MODEL)


def make_reposts(thread, minutes, text=HOAX, **fields):
    """Return a repost of the root post of `thread` at each of `minutes`, each by a new user."""
    return [
        make_post(
            f"{thread}-{minute}-{index}",
            f"bystander-{thread}-{minute}-{index}",
            thread,
            minute,
            text,
            parent_id=thread,
            repost=True,
            screen_name=f"Bystander{index}",
            **fields,
        )
        for index, minute in enumerate(minutes)
    ]


def make_thread(thread, user, repost_minutes, minute=0, text=HOAX):
    """Return a root post by `user`, whose handle is their capitalised id, and its reposts."""
    root_post = make_post(thread, user, minute=minute, text=text, screen_name=user.title())
    return [root_post, *make_reposts(thread, repost_minutes, text)]


def make_false_claim_events():
    """Return a false thread by "ann" with three reposts and a reply."""
    return [
        *make_thread(TWEET_ID, "ann", [1, 2, 3], text=HOAX + " <script>\u202e"),
        make_post("reply", "cy", TWEET_ID, 4, "my private thoughts"),
        make_verdict(TWEET_ID, veracity="false", by="Desk Person", note="internal remark"),
    ]


def make_implied_source_events():
    """Return a false thread that is known only from reposts, which name its author's handle."""
    reposts = make_reposts("unseen", [1, 2, 3], parent_screen_name="Origin")
    return [*reposts, make_verdict("unseen", veracity="false")]


@pytest.fixture(scope="module")
def three_claims():
    """Return an incident with a large old claim, a smaller live one, and a new one."""
    return open_incident(
        *make_thread("old", "ann", [1] * 300),
        *make_thread("live", "bo", [500] * 40 + [590] * 30, 499, OTHER_HOAX),
        *make_thread("new", "cy", [600], 599, UNRELATED_NEWS),
    )


@pytest.mark.parametrize(
    ("options", "expected_ids"),
    [
        ({"order": "size"}, ["old", "live", "new"]),
        ({"order": "growth"}, ["new", "live", "old"]),
        ({"new_only": True}, ["new"]),
    ],
)
def test_claims_are_listed_by_size_growth_or_novelty(three_claims, options, expected_ids):
    assert three_claims.claims.list_ids(**options) == expected_ids


def test_only_the_queue_discounts_spread_that_is_over(three_claims):
    assert three_claims.claims.list_ids()[0] == "old"
    assert three_claims.claims.list_ids(to_check=True)[0] == "live"
    assert three_claims.threads.list_ids(judged=False)[0] == "live"


def test_a_viral_thread_outranks_a_pasted_slogan():
    copies = [make_post(f"c{index}", f"c{index}", text=HOAX) for index in range(25)]
    queries = open_incident(*copies, *make_thread("viral", "ann", [1] * 600, text=OTHER_HOAX))
    assert queries.claims.list_ids(to_check=True) == ["viral", "c0"]


def test_users_are_ranked_by_reposts_or_h_index_with_their_share():
    queries = open_incident(
        *make_thread("1", "ann", [1] * 6),
        *make_thread("2", "bo", [1, 1]),
        *make_thread("3", "bo", [1, 1], text=OTHER_HOAX),
        *(make_verdict(thread, veracity="false") for thread in "123"),
    )
    for order, expected_ids in ("reposts", ["ann", "bo"]), ("h-index", ["bo", "ann"]):
        profiles = queries.users.get_ranked_profiles(by=order)
        assert [profile.user_id for profile in profiles] == expected_ids
    sentence = format_concentration(queries.users.get_concentration(limit=1))
    assert sentence == "This account drew 60% of the rumour reposts (6 of 10)."


def test_there_is_no_concentration_without_reposts():
    assert open_incident(make_post("1", "ann"), make_verdict("1")).users.get_concentration() is None


@pytest.mark.parametrize(
    ("share", "basis", "phrase"),
    [
        (0.5, "estimates", "50% of the reposts of suspected rumours"),
        (0.5, "verdicts and estimates", "that the model suspects"),
        (0.999, "verdicts", "These 2 accounts drew over 99%"),
        (0.001, "verdicts", "under 1%"),
    ],
)
def test_the_concentration_sentence_does_not_overstate(share, basis, phrase):
    assert phrase in format_concentration(Concentration(2, 1, 2, share, basis))


def test_alerted_users_are_listed_by_their_current_priority():
    queries = open_incident(
        *make_thread("1", "ann", [1]),
        *make_thread("2", "bo", [], text=OTHER_HOAX),
        *(make_verdict(thread, veracity="false") for thread in "12"),
        *make_reposts("2", [70] * 5, OTHER_HOAX),
    )
    assert queries.alerts.list_user_ids("standing") == ["bo", "ann"]


def test_reasons_show_the_claims_words_but_the_records_do_not():
    queries = open_incident(*make_false_claim_events())
    (case,) = queries.alerts.get_cases(["ann"])
    assert f"“{HOAX} <script>”" in case.alert.reasons[0]
    assert queries.users.read_account("ann", 1).alerts == [case.alert]
    assert HOAX.encode() not in encode_json(queries.alerts.read_all())


def test_a_source_with_no_posts_is_named_by_its_handle(capsys):
    queries = open_incident(*make_implied_source_events())
    claim = queries.claims.get_thread_claim("unseen")
    assert (claim.source.screen_name, claim.source.reposts_drawn) == ("Origin", 3)
    assert claim.first_post.is_repost
    assert queries.alerts.get_cases([claim.source.user_id])[0].is_implied
    assert queries.users.search_ids("origi", 5) == [claim.source.user_id]
    print_claim(claim)
    print_account(queries.users.read_account(claim.source.user_id, 5), include_network=False)
    for text in (
        capsys.readouterr().out,
        render_write_up([queries], PROVENANCE),
        render_user_report(queries, claim.source.user_id),
        render_claim_report(queries, "unseen"),
    ):
        assert "@Origin" in text
        assert "handle:" not in text
        assert "bystander" not in text.lower()


def test_a_claims_marks_give_the_rates_around_its_denials_and_current_verdicts():
    queries = open_incident(
        *make_thread("1", "ann", range(1, 30)),
        make_post("2", "bo", minute=29.5, text=HOAX_REWORDING),
        make_post("denial", "cy", minute=30, text=HOAX_DENIAL),
        *make_reposts("1", [40, 50]),
        make_verdict("2", rumour=False, minute=55),
        make_verdict("2", rumour=None, minute=56, withdrawn=True),
        *make_reposts("1", [60]),
        make_verdict("1", veracity="unverified", minute=60),
    )
    denial, verdict = queries.claims.get_spread("1").marks
    assert (denial.kind, denial.time) == ("denial", make_timestamp(30))
    assert (denial.posts_per_hour_before, denial.posts_per_hour_after) == (62, 6)
    assert (verdict.label, verdict.posts_per_hour_after) == ("unverified", None)


def test_many_marks_are_merged():
    events = [(3600.0 * hour, "false" if hour % 2 else "denial") for hour in range(100)]
    marks = build_marks(events, [0.0], 10**6, 60)
    assert len(marks) <= MAX_MARKS
    assert sum(mark.thread_count for mark in marks) == 100


@pytest.mark.parametrize(
    ("render_report", "subject"), [(render_user_report, "ann"), (render_claim_report, "reply")]
)
def test_a_report_cites_its_grounds_and_nothing_private(render_report, subject):
    queries = open_incident(
        make_fact_check(HOAX, by="Checkers", url="javascript:alert(1)"),
        *make_false_claim_events(),
        make_review("ann", "confirmed", by="Desk Person", note="internal remark"),
    )
    page = render_report(queries, subject)
    for phrase in "Judged false", "2021-03-01 13:00:00 UTC", "Checkers", "confirmed", "3 reposts":
        assert phrase in page
    assert set(re.findall(r'(?:href|src)="(.*?)"', page)) == {
        f"https://x.com/i/status/{TWEET_ID}",
        "https://x.com/Ann",
    }
    text = page + encode_json(queries.evidence.get_claim_evidence("reply")).decode()
    for phrase in "Desk Person", "internal remark", "private thoughts", "ystander":
        assert phrase not in text
    assert "<script" not in page
    assert "\u202e" not in page


@pytest.mark.parametrize(
    ("event", "status_text"),
    [
        (make_review("ann", "dismissed"), "dismissed the alert"),
        (make_verdict(TWEET_ID, rumour=False, minute=70), "was cleared"),
    ],
)
def test_a_report_starts_by_saying_that_the_alert_no_longer_stands(event, status_text):
    queries = open_incident(*make_false_claim_events(), event)
    page = render_user_report(queries, "ann")
    assert page.index(status_text) < page.index("no ground for action") < page.index(HOAX)
    assert queries.evidence.get_claim_evidence(TWEET_ID).posts == []
    assert "Ann" not in render_claim_report(queries, TWEET_ID)


def test_a_pending_dismissal_counts_in_a_report():
    queries = open_incident(*make_false_claim_events())
    queries.set_pending_decisions([make_review("ann", "dismissed")])
    assert queries.evidence.get_user_evidence("ann").account.alert_state == "dismissed"


def test_an_erased_user_is_in_no_report():
    erasure = Erase("flood", "ann", make_timestamp(90))
    # The deletion stands in for the redaction of stored texts that follows an erasure.
    queries = open_incident(*make_false_claim_events(), erasure, make_delete(TWEET_ID))
    with pytest.raises(SpreadwatchError, match="erased"):
        render_user_report(queries, "ann")
    page = render_claim_report(queries, TWEET_ID)
    for phrase in "Ann", "tanker", "x.com":
        assert phrase not in page


def test_a_report_keeps_only_the_most_reposted_posts():
    thread_ids = list(map(str, range(MAX_POSTS + 5)))
    queries = open_incident(
        *(make_post(thread, "ann", text=HOAX) for thread in thread_ids),
        *make_reposts("2", [1]),
        *(make_verdict(thread, veracity="false") for thread in thread_ids),
    )
    for evidence in (
        queries.evidence.get_user_evidence("ann"),
        queries.evidence.get_claim_evidence("0"),
    ):
        assert (len(evidence.posts), evidence.posts[0].id) == (MAX_POSTS, "2")


@pytest.mark.parametrize(
    ("user_id", "post_url", "expected_url"),
    [
        ("12", "https://x.com/i/status/1", "https://x.com/i/user/12"),
        ("did:plc:a", "https://bsky.app/profile/b/post/1", "https://bsky.app/profile/did:plc:a"),
        ("12", None, None),
    ],
)
def test_a_profile_url_prefers_the_id_on_a_known_platform(user_id, post_url, expected_url):
    assert build_profile_url(user_id, "ann", post_url) == expected_url
