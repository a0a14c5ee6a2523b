from hypothesis import given
from hypothesis import strategies as st

from spreadwatch.log.erasure.quotations import SentenceIndex, digest_sentences

# So few words that sentences often share a prefix, or one contains another.
TEXTS = st.lists(st.sampled_from(["harbour", "flooded", "."]), max_size=14).map(" ".join)


def test_a_sentence_that_is_the_prefix_of_a_longer_one_is_removed_at_the_end_of_a_text():
    short_text = "The harbour bridge has just collapsed"
    digests = digest_sentences(short_text) | digest_sentences(f"{short_text} into the river")
    assert SentenceIndex(digests).replace_sentences(f"Wow: {short_text}", "[x]") == "Wow: [x]"


@given(st.lists(TEXTS, max_size=6), TEXTS)
def test_no_indexed_sentence_is_left_in_a_text(own_texts, other_text):
    index = SentenceIndex(set().union(*map(digest_sentences, own_texts)))
    for text in (*own_texts, other_text):
        assert list(index.find_sentences(index.replace_sentences(text, "[erased]"))) == []
