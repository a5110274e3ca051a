"""A corpus in the usual form for token classification: one row a sentence, with `tokens` and `ner_tags`."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import datasets

from codifica.core.record import Document
from codifica.pipeline.tags import Span, TagSet
from codifica.text.segmentation import segment
from codifica.text.words import Words, clean


def sentence_rows(documents: Iterable[Document], labels: Sequence[str]) -> datasets.Dataset:
    """The tags are numbered as in a tagger's `id2label`."""
    tags, string = TagSet(labels), datasets.Value("string")
    columns = {
        "id": string,
        "tokens": datasets.List(string),
        "ner_tags": datasets.List(datasets.ClassLabel(names=tags.names)),
    }
    rows = [row for document in documents for row in _sentences(document, tags)]
    return datasets.Dataset.from_dict(
        {name: [row[name] for row in rows] for name in columns}, datasets.Features(columns)
    )


def _sentences(document: Document, tags: TagSet) -> Iterator[dict[str, Any]]:
    words = segment(Words.of(document.text)).words
    spans = (Span(words.touching(mention.start, mention.end), mention.label) for mention in document.mentions)
    encoded = tags.encode([span for span in spans if span.words and span.label in tags.labels], len(words)).tolist()
    starts = [start for start in words.sentence_starts if tags.tags[encoded[start]][0] != "I"]
    for start, stop in pairwise([*starts, len(words)]):
        # Less the full stops that segmentation adds.
        own = [word for word in range(start, stop) if words.starts[word] < words.ends[word]]
        yield {"id": document.id, "tokens": [clean(words.forms[w]) for w in own], "ner_tags": [encoded[w] for w in own]}
