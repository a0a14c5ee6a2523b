"""Tests that download the sentence encoder. The posts are synthetic and model-labelled."""

import sys

import pytest

from spreadwatch import load_model
from spreadwatch.core.errors import SpreadwatchError
from spreadwatch.engine.engine import Engine
from spreadwatch.model.model import Model
from spreadwatch.model.text import sentence_encoder
from spreadwatch.queries.history import IncidentHistory
from spreadwatch.replay.generated import generate_incident
from spreadwatch.training.fit.base_model import train_base_model
from tests.events import make_fact_check, make_post, make_verdict

HOAX = "BREAKING: a tanker has exploded at Velmora harbour and the docks are on fire"
SPANISH_HOAX = "ÚLTIMA HORA: un petrolero ha explotado en el puerto de Velmora y los muelles arden"
UNRELATED_NEWS = "El mercado de pescado de Velmora abre los domingos durante el verano"
JUDGED_HOAX = make_post("1", "a", text=HOAX), make_verdict("1", minute=5, veracity="false")


@pytest.fixture(scope="module")
def multilingual_model():
    return load_model("multilingual")


def build_history_after_hoax(model, *texts):
    """Return a read model of `JUDGED_HOAX` and a root post for each of `texts`.

    Each text is also the id of its post and of its author.
    """
    history = IncidentHistory("flood", model)
    history.process(
        [*JUDGED_HOAX, *(make_post(text, text, minute=10, text=text) for text in texts)]
    )
    return history


def test_a_verdict_raises_the_risk_of_the_same_claim_in_another_language(multilingual_model):
    def compute_risk_increase(model, text):
        (baseline := IncidentHistory("flood", model)).process([make_post(text, text, text=text)])
        return (
            build_history_after_hoax(model, text).get_thread(text).risk
            - baseline.get_thread(text).risk
        )

    assert compute_risk_increase(multilingual_model, SPANISH_HOAX) > 2 * compute_risk_increase(
        multilingual_model, UNRELATED_NEWS
    )
    assert compute_risk_increase(multilingual_model, SPANISH_HOAX) > 2 * compute_risk_increase(
        load_model("starter"), SPANISH_HOAX
    )


@pytest.mark.parametrize(
    "denial",
    [
        "Det är falskt att en tanker har exploderat i Velmoras hamn och att kajerna brinner",
        "Nem igaz, hogy felrobbant egy tartályhajó Velmora kikötőjében",
    ],
)
def test_a_denial_is_detected_in_a_language_that_has_no_phrase_list(multilingual_model, denial):
    events = [
        *JUDGED_HOAX,
        make_post("2", "b", minute=10, text=denial),
        make_verdict("2", minute=20),
    ]
    assert [
        alert.user_id for alert in Engine("flood", multilingual_model).process(events).alerts
    ] == ["a"]


def test_scores_do_not_depend_on_batches_and_a_restore_loads_no_encoder(
    multilingual_model, monkeypatch
):
    events = generate_incident(600, 1).events()
    full_entry = (history := IncidentHistory("x", multilingual_model)).process(events)
    sentence_encoder._embed_text.cache_clear()
    engine = Engine("x", multilingual_model)
    entries = [engine.process(events[start : start + 7]) for start in range(0, len(events), 7)]
    assert (
        b"".join(entry.model_outputs.score_updates for entry in entries)
        == full_entry.model_outputs.score_updates
    )

    monkeypatch.delattr(sentence_encoder, "embed_texts")
    (restored := IncidentHistory("x", load_model("multilingual"))).restore_entry(full_entry)
    assert restored.get_claims(restored.list_claim_ids()) == history.get_claims(
        history.list_claim_ids()
    )


def test_a_model_trains_with_a_local_encoder_and_a_mismatched_encoder_is_rejected(
    tmp_path, monkeypatch
):
    from transformers import AutoModel, AutoTokenizer, BertConfig

    tokeniser = AutoTokenizer.from_pretrained(load_model("multilingual").card.encoder_source)
    layer_sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    config = BertConfig(vocab_size=len(tokeniser), num_attention_heads=1, **layer_sizes)
    for component in tokeniser, AutoModel.from_config(config):
        component.save_pretrained(tmp_path / "tiny")
    train_base_model([generate_incident(1000, 1)], encoder=str(tmp_path / "tiny")).save(
        tmp_path / "model"
    )
    entry = Engine("flood", Model.load(tmp_path / "model")).process(JUDGED_HOAX)
    assert entry.get_claim_features()["embedding"].any()

    for directory_name, expected_error in (
        ("tiny", "is not the model's encoder"),
        ("model", "cannot load"),
    ):
        monkeypatch.setenv("SPREADWATCH_ENCODER", str(tmp_path / directory_name))
        with pytest.raises(SpreadwatchError, match=expected_error):
            Engine("flood", load_model("multilingual")).process(JUDGED_HOAX)


def test_the_error_for_a_missing_encoder_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(SpreadwatchError, match=r"pip install '\.\[encoder\]'"):
        sentence_encoder.embed_texts("not-loaded-yet", ["a text"])


def test_an_english_fact_check_matches_the_hoax_in_spanish(multilingual_model):
    check = make_fact_check("A tanker exploded at Velmora harbour and set the docks on fire")
    translation = "Un petrolero explotó en el puerto de Velmora e incendió los muelles"
    non_matching_texts = (
        UNRELATED_NEWS,
        translation.replace("Velmora", "Kariba"),
        f"Es falso que {translation}",
    )
    for text in translation, *non_matching_texts:
        alerts = (
            Engine("flood", multilingual_model)
            .process([check, make_post("1", "a", text=text)])
            .alerts
        )
        assert len(alerts) == (text == translation)
