"""Filling the dictionary baseline from the training mentions."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from codifica.core.record import Mention
from codifica.models.configuration import DictionaryConfig
from codifica.models.dictionary import Dictionary
from codifica.pipeline.rankings import SHORTLIST
from codifica.text.words import Words, wording
from codifica.training.data import TrainingData


def build_dictionary(data: TrainingData, name: str) -> Dictionary:
    by_wording = defaultdict(list)
    for document in data.train:
        for mention in document.mentions:
            if mention.label in data.task.labels and wording(mention.text):
                by_wording[wording(mention.text)].append(mention)
    entries = {key: _entry(mentions, data.task.attributes) for key, mentions in by_wording.items()}
    dictionary = Dictionary(DictionaryConfig(name=name, task=data.task.to_dict(), ranking="any"))
    dictionary.set_entries(entries)

    # Each match counts for its entry where it was annotated, and against it where it was not.
    balance: Counter[str] = Counter()
    for document in data.train:
        words, gold = Words.of(document.text), {(mention.start, mention.end) for mention in document.mentions}
        for span, key in dictionary.matches(words, range(len(words)), strict=False):
            balance[key] += 1 if words.offsets(span) in gold else -1
    for key, entry in entries.items():
        entry["usually_annotated"] = balance[key] >= 0
    return dictionary.eval()


def _entry(mentions: Sequence[Mention], attributes: Iterable[str]) -> dict[str, Any]:
    codes = Counter(mention.code for mention in mentions if mention.code)
    values = {name: Counter(m.attributes[name] for m in mentions if name in m.attributes) for name in attributes}
    return {
        "label": Counter(mention.label for mention in mentions).most_common(1)[0][0],
        "attributes": {name: counts.most_common(1)[0][0] for name, counts in values.items() if counts},
        "codes": [[code, count / codes.total()] for code, count in codes.most_common(SHORTLIST)],
    }
