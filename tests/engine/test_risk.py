import numpy as np
import pytest

from spreadwatch.engine.claim_window import (
    CLAIM_WINDOW,
    SLOT_COUNT,
    compute_lexical_similarity,
    insert_thread,
)
from spreadwatch.engine.state import THREAD_STATE
from spreadwatch.log.schema import CLAIM_BIT_COUNT
from spreadwatch.queries.history import IncidentHistory
from tests.events import make_intensity_model, make_post, make_verdict

GUNMAN_CLAIM = "Second gunman seen on the roof of the shopping centre"
VIGIL_CLAIM = "Candles and flowers at tonight's vigil for the victims"


def compute_risks(*events):
    """Process `events`, and return the risk of each thread by its id, and the read model."""
    history = IncidentHistory("flood", make_intensity_model())
    thread_ids = history.process(events).events.new_thread_ids
    return {thread_id: history.get_thread(thread_id).risk for thread_id in thread_ids}, history


def test_a_verdict_raises_the_risk_of_similar_claims_only():
    risks, _ = compute_risks(
        make_post("1", "a", text=GUNMAN_CLAIM),
        make_post("2", "b", text=f"Reports: {GUNMAN_CLAIM.lower()}"),
        make_post("3", "c", text=VIGIL_CLAIM),
        make_verdict("1"),
    )
    assert risks["2"] > 0.8
    assert risks["3"] == pytest.approx(0.5, abs=0.1)


def test_a_post_keeps_the_rumour_probability_that_its_thread_had_on_arrival():
    _, history = compute_risks(
        make_post("1", "a", text=GUNMAN_CLAIM),
        make_post("2", "b", text=GUNMAN_CLAIM),
        make_post("early", "c", thread="2"),
        make_verdict("1"),
        make_post("late", "d", thread="2"),
    )
    early, late = history.get_arrivals().rumour_probabilities[2:]
    assert early == pytest.approx(0.5)
    assert late > 0.8


def test_a_proved_true_verdict_lowers_the_risk_of_similar_claims():
    root_posts = (
        make_post("1", "a", text=GUNMAN_CLAIM),
        make_post("2", "b", text=f"Witnesses say {GUNMAN_CLAIM} tonight"),
    )
    assert (
        compute_risks(*root_posts, make_verdict("1", veracity="true"))[0]["2"]
        < compute_risks(*root_posts)[0]["2"] - 0.1
    )


def test_a_withdrawn_verdict_no_longer_affects_risk():
    root_posts = make_post("1", "a", text=GUNMAN_CLAIM), make_post("2", "b", text=GUNMAN_CLAIM)
    risks_after_withdrawal = compute_risks(
        *root_posts, make_verdict("1"), make_verdict("1", rumour=None, minute=70, withdrawn=True)
    )[0]
    assert risks_after_withdrawal == pytest.approx(compute_risks(*root_posts)[0])


def test_a_corrected_verdict_no_longer_raises_risk():
    root_posts = make_post("1", "a", text=GUNMAN_CLAIM), make_post("2", "b", text=GUNMAN_CLAIM)
    assert (
        compute_risks(*root_posts, make_verdict("1"), make_verdict("1", rumour=False, minute=70))[
            0
        ]["2"]
        < 0.2
    )


def test_a_verdict_on_a_thread_evicted_from_the_window_still_raises_risk():
    filler_posts = [
        make_post(f"f{index}", "z", text=f"filler {index} {index * 7919} {index * 104_729}")
        for index in range(SLOT_COUNT + 5)
    ]
    events = (
        make_post("1", "a", text=GUNMAN_CLAIM),
        *filler_posts,
        make_verdict("1"),
        make_post("2", "b", text=GUNMAN_CLAIM),
    )
    assert compute_risks(*events)[0]["2"] > 0.8


def test_window_similarity_equals_pairwise_similarity_for_claims_of_any_length():
    generator, threads = np.random.default_rng(0), np.zeros(SLOT_COUNT + 50, THREAD_STATE)
    bit_densities = generator.choice([0, 0.02, 0.3, 0.9], (len(threads), 1))
    bit_densities[-1] = 0.9  # so that its shared bit counts far exceed the range of a byte
    bits = generator.random((len(threads), CLAIM_BIT_COUNT)) < bit_densities
    threads["token_bits"] = np.packbits(bits, 1).view(np.uint64)
    window = np.zeros(1, CLAIM_WINDOW)[0]
    for thread_index in range(len(threads)):
        insert_thread(window, threads, thread_index)
    pairwise_similarities = [
        compute_lexical_similarity(threads[-1], threads[thread_index])
        for thread_index in window["thread"]
    ]
    assert window["lexical_similarity"] == pytest.approx(pairwise_similarities, abs=1e-4)
