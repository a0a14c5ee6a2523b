from typing import ClassVar

import numpy as np
import pytest

from spreadwatch.core.errors import SpreadwatchError
from spreadwatch.engine.engine import Engine
from spreadwatch.model.model import Model, make_blank_tensors
from spreadwatch.model.text.encoder import ENCODERS
from spreadwatch.model.text.tokens import hash_tokens, split_words, tokenise_texts
from spreadwatch.model.text.word_encoder import WordEncoder
from spreadwatch.queries.history import IncidentHistory
from tests.events import make_post


class UppercaseEncoder(WordEncoder):
    """An encoder that gives upper-case texts a high prior, and records every text it encodes."""

    SHAPES: ClassVar = {"uppercase": (np.float32, (1,))}
    encoded_texts: ClassVar = []

    def __init__(self, tensors, source):
        super().__init__(tensors, source)
        self.weight = tensors["uppercase"][0]

    def encode(self, batch, row_indices, claim_features):
        super().encode(batch, row_indices, claim_features)
        texts = [batch.texts[row_index] for row_index in row_indices]
        claim_features["prior_logit"] = [self.weight * text.isupper() for text in texts]
        self.encoded_texts += texts


def save_uppercase_model(monkeypatch, directory):
    """Register `UppercaseEncoder`, and save a model that uses it to `directory`."""
    monkeypatch.setitem(ENCODERS, "uppercase", f"{__name__}:UppercaseEncoder")
    tensors = make_blank_tensors() | {"uppercase": [4]}
    Model.from_tensors(tensors, trained_on=[], groups=[], encoder="uppercase").save(directory)


def test_a_registered_encoder_sets_the_prior_and_encodes_each_root_post_once(monkeypatch, tmp_path):
    save_uppercase_model(monkeypatch, tmp_path)
    model = Model.load(tmp_path)
    uppercase_text, lowercase_text = "THE DAM HAS BURST", "a vigil is planned for tonight"
    events = (
        make_post("1", "a", text=uppercase_text),
        make_post("2", "b", thread="1"),
        make_post("3", "c", text=lowercase_text),
    )
    (history := IncidentHistory("flood", model)).restore_entry(
        Engine("flood", model).process(events)
    )
    assert history.get_thread("1").risk > 0.9
    assert history.get_thread("3").risk < 0.6
    assert UppercaseEncoder.encoded_texts == [uppercase_text, lowercase_text]


def test_a_model_with_an_unregistered_encoder_is_rejected(monkeypatch, tmp_path):
    save_uppercase_model(monkeypatch, tmp_path)
    monkeypatch.delitem(ENCODERS, "uppercase")
    with pytest.raises(SpreadwatchError, match="no encoder 'uppercase'"):
        Model.load(tmp_path)


def test_a_word_has_the_same_hash_in_a_model_as_in_a_post():
    text = "BREAKING: İki gemi çöktü? 港口 @name http://example.org/a"
    assert hash_tokens(split_words([text])[0]).tolist() == tokenise_texts([text]).hashes.tolist()


@pytest.mark.parametrize(
    ("text", "expected_words"),
    [
        ("港口爆炸http://t.cn/abc真的吗\uff1f", "港 口 爆 炸 http 真 的 吗 ?"),
        ("هل هذا صحيح؟", "هل هذا صحيح ?"),
    ],
)
def test_non_latin_scripts_keep_their_words_and_question_marks(text, expected_words):
    assert split_words([text]) == [expected_words.split()]
