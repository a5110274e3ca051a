import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from codifica import CodificaError
from codifica.text.subwords import Subwords, SubwordSplitter
from codifica.text.windows import Batch, cut_sentences, cut_windows
from codifica.text.words import Words, clean


@given(st.lists(st.integers(1, 9), max_size=60), st.integers(1, 12), st.integers(0, 6), st.integers(0, 11))
def test_windows_own_every_word_exactly_once(lengths, size, context, shift):
    lengths = np.array(lengths, int)
    subwords = Subwords(np.arange(lengths.sum()) + 10, lengths.cumsum() - lengths)
    windows = cut_windows(subwords, size, context, [1], [2], shift % size)
    assert [word for window in windows for word in window.own] == list(range(len(lengths)))
    for window in windows:
        assert len(window.input_ids) <= size + 2 * context + 2
        assert window.input_ids[window.word_positions].tolist() == [subwords.firsts[word] + 10 for word in window.seen]


def test_the_papers_window_has_502_positions():
    subwords = Subwords(np.arange(2000), np.arange(2000))
    assert max(len(window.input_ids) for window in cut_windows(subwords, 300, 100, [1], [2])) == 502


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["google-bert/bert-base-multilingual-cased", "FacebookAI/xlm-roberta-base", "FacebookAI/roberta-base"]
)
def test_real_tokenizers_give_each_word_its_own_subwords(name):
    from transformers import AutoTokenizer

    try:
        tokenizer = AutoTokenizer.from_pretrained(name).backend_tokenizer
    except (OSError, CodificaError):
        pytest.skip(f"{name} cannot be downloaded")
    words = Words.from_text("\ufeffNiño con  meta\u0301stasis (pT2N0),\r\ncarci\u00adnoma\u00a0ÓSEO; 5% de ñandú.")
    splitter = SubwordSplitter(tokenizer, folded=False)
    subwords = splitter.split(words.forms)
    pieces = np.split(subwords.ids, subwords.firsts[1:])
    assert [tokenizer.decode(ids.tolist()).strip() for ids in pieces] == [clean(word) for word in words.forms]
    assert len(splitter.opening) == len(splitter.closing) == 1


@given(st.lists(st.integers(1, 5), min_size=1, max_size=30), st.integers(1, 9), st.integers(0, 4), st.booleans())
def test_a_batch_of_all_the_windows_is_that_of_each_in_turn(lengths, size, context, is_framed):
    subwords = Subwords(np.arange(sum(lengths)) + 5, np.cumsum(lengths) - lengths)
    starts = range(0, len(lengths), 7)
    windows = cut_sentences(subwords, starts, size, context, [1] * is_framed, [2, 3] * is_framed)
    for variant in (windows, windows.left_padded(context)):
        np.testing.assert_equal(variant.batch(), Batch.from_windows(list(variant)))
    assert [word for window in windows for word in window.own] == list(range(len(lengths)))
    assert all(window.seen[0] // 7 == window.seen[-1] // 7 for window in windows)
