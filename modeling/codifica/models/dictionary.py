"""The baseline: the longest match of a wording seen in training."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from codifica.compact.checkpoint import Fetch
from codifica.models.base import Annotator, CodificaModel
from codifica.models.configuration import DictionaryConfig
from codifica.pipeline.analysis import WordScores
from codifica.pipeline.identity import Part
from codifica.pipeline.tags import Span, TagSet
from codifica.text.words import Words, fold

_ENTRIES_FILE = "dictionary.json"


class Dictionary(Annotator):
    """A model that looks wordings up. Unlike any other, its checkpoint lists the training mentions in clear text."""

    config_class = DictionaryConfig
    # Its checkpoint has no place for a linker, so it refuses one.
    set_linker = CodificaModel.set_linker

    def __init__(self, config: DictionaryConfig) -> None:
        super().__init__(config)
        # A checkpoint needs one weight to have a device and a weight file.
        self.anchor = torch.nn.Parameter(torch.zeros(1), requires_grad=False)
        self.set_entries({})
        self.post_init()

    def set_entries(self, entries: Mapping[str, Any]) -> None:
        """Set each wording's `label`, `attributes` and ranked `codes`, and whether it is `usually_annotated`."""
        self.entries = dict(entries)
        wordings = [wording.split(" ") for wording in entries]
        self._prefixes = {" ".join(words[:length]) for words in wordings for length in range(1, len(words) + 1)}

    def _identity_part(self) -> Part:
        return super()._identity_part()._replace(entries=json.dumps(self.entries, sort_keys=True))

    def write_files(self, place: Callable[[str], Path]) -> None:
        place(_ENTRIES_FILE).write_bytes(json.dumps(self.entries).encode())

    def read_files(self, fetch: Fetch) -> None:
        self.set_entries(json.loads(fetch(_ENTRIES_FILE).read_bytes()))

    def matches(self, words: Words, within: range, strict: bool) -> Iterator[tuple[range, str]]:
        """Yield the longest matches from left to right; if `strict`, only of entries that are usually annotated."""
        start = within.start
        while start < within.stop:
            longest, wording = None, ""
            for stop in range(start + 1, within.stop + 1):
                wording = f"{wording} {fold(words.forms[stop - 1])}".lstrip(" ")
                if wording not in self._prefixes:
                    break
                if wording in self.entries and (not strict or self.entries[wording]["usually_annotated"]):
                    longest = range(start, stop), wording
            if longest:
                yield longest
            start = longest[0].stop if longest else start + 1

    def score_words(self, texts: Sequence[Words], coded: Sequence[Sequence[range]], top_k: int) -> list[WordScores]:
        return [self._score(words, spans) for words, spans in zip(texts, coded, strict=True)]

    def _score(self, words: Words, coded: Sequence[range]) -> WordScores:
        matched = [(span, self.entries[key]) for span, key in self.matches(words, range(len(words)), strict=True)]
        mentions = [Span(span, entry["label"]) for span, entry in matched]
        scores = WordScores(_one_hot_tags(self.tag_set, mentions, len(words)))
        for name, tags in self.layers.items():
            spans = [Span(span, entry["attributes"][name]) for span, entry in matched if name in entry["attributes"]]
            scores.layers[name] = _one_hot_tags(tags, spans, len(words))
        for span in coded:
            if inside := list(self.matches(words, span, strict=False)):
                _, longest = max(inside, key=lambda match: len(match[0]))
                matched.append((span, self.entries[longest]))
        for span, entry in matched:
            scores.codes.update(dict.fromkeys(span, [(code, share) for code, share in entry["codes"]]))
        return scores


def _one_hot_tags(tags: TagSet, spans: Sequence[Span], length: int) -> np.ndarray:
    return np.eye(len(tags), dtype=np.float32)[tags.encode(spans, length)]
