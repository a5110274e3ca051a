"""Training passages in which a gold mention is swapped for a term of the terminology."""

import random
import re
from collections import defaultdict
from dataclasses import replace

from codifica.model.document import Document, Mention
from codifica.model.words import Words
from codifica.training.data import TrainingData

_WORDS_AROUND = 18
#: Longer terms, and those with punctuation, read as catalogue entries rather than as mentions.
_NATURAL_TERM = re.compile(r"[^\W\d]+([ -]\w+){0,3}")
_UNSPECIFIED = ", SAI"


def swapped_passages(data: TrainingData, count: int, seed: int) -> list[Document]:
    """Short terms are drawn more often, as they are in notes. ESCO and SNOMED CT terms keep to their own mentions."""
    rng, scheme = random.Random(seed), data.task.scheme
    terms = defaultdict(list)
    for synonym, code in data.synonyms():
        if _NATURAL_TERM.fullmatch(term := synonym.removesuffix(_UNSPECIFIED)):
            terms[scheme.isco_group(code) is None] += [(term, code)] * (4 // len(term.split()))
    hosts = [
        (document, words, mention, choices)
        for document, words in ((document, Words.of(document.text)) for document in data.train if document.mentions)
        for mention in document.mentions
        if mention.code and (choices := terms.get(scheme.isco_group(mention.code) is None))
        if not any(other is not mention and _overlaps(other, mention.start, mention.end) for other in document.mentions)
    ]
    chosen = rng.choices(hosts, k=count) if hosts else []
    return [_swap(document, words, mention, *rng.choice(choices)) for document, words, mention, choices in chosen]


def _overlaps(mention: Mention, start: int, end: int) -> bool:
    return mention.start < end and start < mention.end


def _swap(document: Document, words: Words, old: Mention, term: str, code: str) -> Document:
    span = words.touching(old.start, old.end)
    start, end = words.offsets(range(max(span.start - _WORDS_AROUND, 0), min(span.stop + _WORDS_AROUND, len(words))))
    mentions = [mention for mention in document.mentions if _overlaps(mention, start, end)]
    start, end = min(start, *(m.start for m in mentions)), max(end, *(m.end for m in mentions))
    growth = len(term) - (old.end - old.start)

    def moved(offset: int) -> int:
        return offset - start + (growth if offset >= old.end else 0)

    mentions = [replace(old, text=term, code=code) if mention is old else mention for mention in mentions]
    text = document.text[start : old.start] + term + document.text[old.end : end]
    return Document(document.id, text, [replace(m, start=moved(m.start), end=moved(m.end)) for m in mentions])
