"""Which wordings the starter model alerts on. The posts are synthetic and model-labelled."""

import pytest

from spreadwatch import load_model
from spreadwatch.engine.engine import Engine
from tests.events import make_post, make_verdict

STARTER_MODEL = load_model("starter")
DENIALS_BY_HOAX = {
    "BREAKING: a tanker has exploded at Velmora harbour and the docks are on fire": [
        "FALSE: a tanker has exploded at Velmora harbour and the docks are on fire",
        "No tanker has exploded at Velmora harbour and the docks are not on fire",
        "Claims that a tanker has exploded at Velmora harbour and the docks are on fire are wrong."
        " Please do not share them",
        "Police deny reports that a tanker has exploded at Velmora harbour",
        "a tanker has exploded at Velmora harbour and the docks are on fire #fake",
    ],
    "The tap water in Velmora is not safe to drink after a leak at the works": [
        "The tap water in Velmora is safe to drink after a leak at the works",
    ],
    "Un petrolero ha explotado en el puerto de Velmora y los muelles arden": [
        "ES FALSO que un petrolero ha explotado en el puerto de Velmora y los muelles arden",
        "Ningun petrolero ha explotado en el puerto de Velmora",
    ],
    "Un pétrolier a explosé dans le port de Velmora et les quais brûlent": [
        "La préfecture dément : un pétrolier a explosé dans le port de Velmora, c\u2019est faux",
    ],
    "Im Hafen von Velmora ist ein Tanker explodiert und die Docks brennen": [
        "Im Hafen von Velmora ist kein Tanker explodiert und die Docks brennen nicht",
    ],
    "В порту Вельморы взорвался танкер и горят доки": [
        "ФЕЙК: в порту Вельморы взорвался танкер и горят доки",
    ],
    "انفجار ناقلة نفط في ميناء فلمورا والأرصفة تحترق": [
        "الشرطة تنفي انفجار ناقلة نفط في ميناء فلمورا والأرصفة تحترق",
    ],
    "维尔莫拉港一艘油轮爆炸，码头正在燃烧": [
        "【辟谣】维尔莫拉港一艘油轮爆炸，码头正在燃烧",
        "维尔莫拉港油轮并未爆炸，码头没有在燃烧",
    ],
}
HOAX = next(iter(DENIALS_BY_HOAX))
SMALL_TALK = [
    "good morning everyone",
    "thoughts and prayers",
    "Our thoughts and prayers are with everyone at Velmora harbour tonight",
    "Buenos días a todos",
    "Kaikki ajatuksemme ovat uhrien luona",  # in a language that has no phrase list
    "https://example.org/a",
    "example.org/news/a-b-c",
]


def process_events(*events):
    """Process `events` in a new engine with the starter model, and return the batch result."""
    return Engine("flood", STARTER_MODEL).process_batch(events)


def get_alerted_users(*events):
    """Process `events`, and return the ids of the users who have any alert, raised or cleared."""
    return {alert.user_id for alert in process_events(*events).entry.alerts}


def make_debunked_thread(text):
    """Return a root post of `text` by the user "starter", and a verdict that it is false."""
    return make_post("1", "starter", text=text), make_verdict("1", minute=30, veracity="false")


def make_copies(text, copy_count):
    """Return `copy_count` root posts of `text` by different users, all within one minute."""
    return [
        make_post(f"c{index}", f"u{index}", minute=31 + index / copy_count, text=text)
        for index in range(copy_count)
    ]


@pytest.mark.parametrize(
    ("hoax", "denial"),
    [(hoax, denial) for hoax in DENIALS_BY_HOAX for denial in DENIALS_BY_HOAX[hoax]],
)
def test_a_denial_is_no_evidence_as_a_thread_or_as_replies(hoax, denial):
    root_post = make_post("2", "checker", minute=35, text=denial)
    replies = [
        make_post(f"r{index}", "doubter", thread="1", minute=36, text=denial) for index in range(2)
    ]
    assert get_alerted_users(
        *make_debunked_thread(hoax), root_post, *replies, make_verdict("2")
    ) == {"starter"}


@pytest.mark.parametrize("hoax", DENIALS_BY_HOAX)
def test_a_copy_of_a_debunked_hoax_is_alerted_immediately(hoax):
    assert get_alerted_users(
        *make_debunked_thread(hoax), make_post("2", "copier", thread=None, minute=35, text=hoax)
    ) == {"starter", "copier"}


def test_a_negation_in_another_sentence_is_not_a_denial():
    copy = make_post("2", "copier", thread=None, minute=35, text=f"I have no idea why. {HOAX}")
    assert get_alerted_users(*make_debunked_thread(HOAX), copy, make_verdict("2")) == {
        "starter",
        "copier",
    }


def test_a_debunked_hoax_is_matched_among_many_non_rumours():
    non_rumours = [
        make_post(f"n{index}", "desk", text=f"notice {index} of road {index * 7}")
        for index in range(60)
    ]
    verdicts = [make_verdict(root_post.id, rumour=False, minute=20) for root_post in non_rumours]
    copy = make_post("2", "copier", thread=None, minute=35, text=HOAX)
    assert get_alerted_users(*non_rumours, *verdicts, *make_debunked_thread(HOAX), copy) == {
        "starter",
        "copier",
    }


@pytest.mark.parametrize("claim", DENIALS_BY_HOAX)
def test_repeating_a_claim_that_proved_true_alerts_nobody(claim):
    confirmed_thread = (
        make_post("1", "reporter", text=claim),
        make_verdict("1", minute=30, veracity="true"),
    )
    repost = make_post("r", "reader", thread="c0", minute=40, text=claim, repost=True)
    assert get_alerted_users(*confirmed_thread, *make_copies(claim, 5), repost) <= {"reporter"}
    assert not any(user.alerted for user in process_events(*confirmed_thread).users.states.values())


@pytest.mark.parametrize("copy_count", [20, 10_000])
@pytest.mark.parametrize("text", SMALL_TALK)
def test_copies_of_small_talk_alert_nobody_and_do_not_raise_an_unrelated_score(text, copy_count):
    unrelated_post = make_post(
        "2",
        "bo",
        thread=None,
        minute=40,
        text="The ferry to Ostwick leaves from pier two https://a.example/b",
    )
    batch_result = process_events(
        *make_debunked_thread(HOAX), *make_copies(text, copy_count), unrelated_post
    )
    assert [alert.user_id for alert in batch_result.entry.alerts] == ["starter"]
    assert (
        batch_result.users.states["bo"].score
        < process_events(*make_debunked_thread(HOAX), unrelated_post).users.states["bo"].score
        + 0.02
    )


def test_small_talk_in_many_wordings_alerts_nobody():
    small_talk_posts = [
        make_post(
            f"t{index}",
            f"u{index}",
            minute=index / 100,
            text=f"Kaikki ajatuksemme {index * 7919} ovat {index} luona",
        )
        for index in range(2000)
    ]
    assert get_alerted_users(*small_talk_posts) == set()


def test_a_burst_of_copies_evicts_no_verdict():
    burst, copy = (
        make_copies("Follow us for the latest from the region", 2000),
        make_post("2", "copier", thread=None, minute=40, text=HOAX),
    )
    assert get_alerted_users(*make_debunked_thread(HOAX), *burst, copy) == {"starter", "copier"}


def test_a_verdict_on_a_link_only_post_does_not_alert_a_different_link():
    link_post = make_post("2", "bo", thread=None, minute=35, text="https://example.org/b")
    assert get_alerted_users(*make_debunked_thread("https://example.org/a"), link_post) == {
        "starter"
    }
