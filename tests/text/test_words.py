import unicodedata
from re import Match

import pytest
from hypothesis import given
from hypothesis import strategies as st

from codifica.text.lines import _BREAKS, LINE_BREAK
from codifica.text.segmentation import _SEPARATOR, _SEPARATOR_OPENINGS
from codifica.text.words import _WORD, Words, matches_at, wording


@pytest.mark.parametrize(
    ("text", "forms"),
    [
        ("pT2N0(sn),M1", ["pT", "2", "N", "0", "(", "sn", ")", ",", "M", "1"]),
        ("\ufeffmeta\u0301stasis o\u0301sea", ["meta\u0301stasis", "o\u0301sea"]),
        ("carci\u00adnoma\u00a0ductal\r\n", ["carci\u00adnoma", "ductal"]),
        ("😀a_b\x00", ["😀", "a", "_", "b"]),
        (" \n", []),
    ],
)
def test_words(text, forms):
    assert Words.from_text(text).forms == forms


@given(st.text())
def test_offsets_slice_the_text_in_order(text):
    words = Words.from_text(text)
    assert [text[start:end] for start, end in zip(words.starts, words.ends, strict=True)] == words.forms
    assert all(end <= start for end, start in zip(words.ends, words.starts[1:], strict=False))


@given(st.text("aé1²٣_ .😀\x00\u0301\u00ad\u200d\u200b\ufe0f"))
def test_the_table_of_characters_splits_as_the_pattern_does(text):
    assert Words.from_text(text).forms == _WORD.findall(text)


@given(st.text(":.-_ \t\r\n\x85a1"))
def test_a_search_from_the_openings_misses_no_match(text):
    for pattern, openings in ((_SEPARATOR, _SEPARATOR_OPENINGS), (LINE_BREAK, _BREAKS)):
        assert [*map(Match.span, matches_at(pattern, openings, text))] == [*map(Match.span, pattern.finditer(text))]


def test_a_wording_ignores_capitals_accents_and_spacing():
    assert wording("METASTASIS\n OSEA") == wording(unicodedata.normalize("NFD", "metástasis ósea")) == "metastasis osea"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("adenocar-\ncinoma", "adenocarcinoma"),
        ("ADENO- \r\n  CARCI-\r\nNOMA", "adenocarcinoma"),
        ("metás\u00ad\ntasis", "metastasis"),
        ("Reed-\nSternberg", "reed - sternberg"),
        ("no-\nmicrocítico", "no - microcitico"),
        ("5-\nfluorouracilo", "5 - fluorouracilo"),
        ("CK+, DESMINA-\nCARCINOMA", "ck + , desmina - carcinoma"),
        ("ductal -\ncarcinoma", "ductal - carcinoma"),
        ("ductal-\n\ncarcinoma", "ductal - carcinoma"),
    ],
)
def test_only_a_hyphen_that_the_line_end_added_is_joined_over(text, expected):
    words = Words.from_text(text)
    assert wording(text) == expected
    assert [text[start:end] for start, end in zip(words.starts, words.ends, strict=True)] == words.forms
