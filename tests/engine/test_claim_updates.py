from spreadwatch.core.events import Spreader
from spreadwatch.engine.engine import Engine
from tests.engine.test_spread import CLAIM, MODEL, make_reposts
from tests.events import make_post, make_verdict

ROOT_POST = make_post("1", "ann", text=CLAIM, screen_name="Ann")


def get_updates(*events):
    return Engine("flood", MODEL, sequence=40).process(events).claim_updates


def make_paced_reposts(count, start_minute, interval_minutes):
    return [
        make_post(f"{start_minute}+{index}", f"u{index}", "1", minute, text="", repost=True)
        for index in range(count)
        for minute in [start_minute + index * interval_minutes]
    ]


def test_an_update_describes_its_claim_with_no_verdict():
    challenge = make_post("2", "di", "1", text="That is not true")
    (update,) = get_updates(ROOT_POST, challenge, *make_reposts(11), *make_reposts(3, "1-0"))
    assert (update.status, update.sequence, update.verdict) == ("new", 41, None)
    assert (update.claim_id, update.post_id, update.source) == (
        "1",
        "1",
        Spreader("ann", "Ann", 11),
    )
    assert (update.posts, update.reposts, update.last_hour, update.hour_before) == (16, 14, 16, 0)
    assert update.challenge_share == 1 / 16
    assert update.spreaders == [update.source, Spreader("u1-0", None, 3)]


def test_a_growing_claim_surges_at_each_tripling():
    updates = get_updates(ROOT_POST, *make_reposts(200))
    assert [update.status for update in updates] == ["new", "surging", "surging"]
    assert [round(update.posts / updates[0].posts) for update in updates] == [1, 3, 9]


def test_a_slow_claim_gives_no_update():
    assert not get_updates(ROOT_POST, *make_paced_reposts(200, 0, 10))


def test_a_claim_that_returns_after_days_surges():
    first_wave, second_wave = (make_paced_reposts(30, minute, 0.1) for minute in (0, 5 * 24 * 60))
    updates = get_updates(ROOT_POST, *first_wave, *second_wave)
    assert [update.status for update in updates] == ["new", "surging"]
    assert updates[1].last_hour < 30 < updates[1].posts


def test_each_change_of_a_claims_verdict_gives_one_update():
    updates = get_updates(
        ROOT_POST,
        make_post("2", "bo", text=CLAIM),
        make_verdict("1"),
        make_verdict("2"),
        make_verdict("2", minute=70, veracity="false"),
        make_verdict("2", rumour=None, minute=80, withdrawn=True),
        make_verdict("1", rumour=None, minute=80, withdrawn=True),
    )
    assert {update.status for update in updates} == {"judged"}
    assert [update.verdict for update in updates] == ["rumour", "false", "rumour", None]


def test_a_verdict_on_a_denial_is_not_its_claims():
    denial = make_post("2", "bo", text=f"FALSE: {CLAIM}")
    assert not get_updates(ROOT_POST, denial, make_verdict("2", rumour=False))


def test_a_verdict_that_precedes_its_thread_is_reported_with_the_opening_post():
    assert [update.verdict for update in get_updates(make_verdict("1"), ROOT_POST)] == ["rumour"]


def test_a_cleared_claim_does_not_surge():
    updates = get_updates(ROOT_POST, make_verdict("1", rumour=False), *make_reposts(100))
    assert [update.status for update in updates] == ["judged"]
