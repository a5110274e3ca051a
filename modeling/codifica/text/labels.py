"""Which of a report's fields a heading or a label names: the patient, the report's number, a date, the specimen."""

import re
from collections.abc import Mapping
from functools import cache

from codifica.core.resources import read_resource
from codifica.text.words import fold, memoized

_CAMEL_CASE = re.compile(r"(?<=[a-z])(?=[A-Z])")


def heading_words(name: str) -> list[str]:
    """Return a heading's words and numbers without capitals or accents. "textoInforme2" has three."""
    return re.findall(r"[^\W\d_]+|\d+", fold(_CAMEL_CASE.sub(" ", name[:200])))


@cache
def _label_patterns() -> tuple[re.Pattern[str], dict[str, list[re.Pattern[str]]]]:
    """Return a pattern that fits any label, which rules most text out at once, and then each field's own."""
    labels = read_resource("text/labels.toml")
    words = {name: f"(?:{alternatives})" for name, alternatives in labels["words"].items()}
    prefix = f"(?:{labels['prefixes']})?"
    fields = {
        name: [f"{prefix}(?:{form.format_map(words)})" for form in forms] for name, forms in labels["fields"].items()
    }
    any_label = "|".join(form for forms in fields.values() for form in forms)
    return re.compile(any_label), {name: list(map(re.compile, forms)) for name, forms in fields.items()}


@memoized
def label_letters(label: str) -> str:
    """Return the letters of a label's words, run together. A label's letters are those of its words in turn."""
    fillers = read_resource("text/labels.toml")["fillers"].split()
    words = [word for word in heading_words(label) if not word.isdigit()]
    # In "D.N.I.", no letter is a filler.
    is_initials = len(words) > 1 and max(map(len, words)) == 1
    return "".join(word for word in words if is_initials or word not in fillers)


@memoized
def fields_with_letters(letters: str) -> Mapping[str, int]:
    """Return the fields that a label with these letters may name, each with its rank. The best labels have rank 0."""
    any_label, patterns = _label_patterns()
    if len(letters) > 40 or not any_label.fullmatch(letters):
        return {}
    ranks = {name: [bool(form.fullmatch(letters)) for form in forms] for name, forms in patterns.items()}
    return {name: fits.index(True) for name, fits in ranks.items() if any(fits)}


def fields_named(label: str) -> Mapping[str, int]:
    return fields_with_letters(label_letters(label))


@memoized
def headings_by_field(headings: tuple[str, ...]) -> Mapping[str, list[str]]:
    """Return the headings that may hold each field, the best first."""
    ranked = sorted(
        (rank, place, field) for place, name in enumerate(headings) for field, rank in fields_named(name).items()
    )
    by_field: dict[str, list[str]] = {}
    for _, place, field in ranked:
        by_field.setdefault(field, []).append(headings[place])
    return by_field
