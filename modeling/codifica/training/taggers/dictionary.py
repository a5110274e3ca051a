"""Counting how each wording of a corpus was annotated, for the dictionary baseline and the reranker."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from codifica.compact.reranker import KnownWordings, WordingCounts
from codifica.core.record import Mention
from codifica.models.configuration import DictionaryConfig
from codifica.models.dictionary import Dictionary
from codifica.pipeline.analysis import SHORTLIST
from codifica.pipeline.tags import Span
from codifica.text.segmentation import segment
from codifica.text.wordings import wording_hash
from codifica.text.words import Words, wording
from codifica.training.data import TrainingData
from codifica.training.targets import span_of

# MERGED Filling the dictionary baseline from the training mentions.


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


# MERGED Counting how each wording of a corpus was annotated.


def repeated_wordings(data: TrainingData) -> list[str]:
    """Those of several documents. With the others, a lexicon would give away the very mentions that are learned."""
    counts = Counter(its for document in data.train for its in {wording(m.text) for m in document.mentions})
    return sorted(its for its, count in counts.items() if count > 1 and its)


def count_wordings(data: TrainingData) -> KnownWordings:
    labels, known = data.task.labels, KnownWordings()
    mentions: dict[int, list[Mention]] = defaultdict(list)
    annotated: Counter[tuple[int, bool]] = Counter()

    def add(forms: list[str]) -> int:
        for length in range(1, len(forms) + 1):
            known.setdefault(wording_hash(forms[:length]), WordingCounts())
        return wording_hash(forms)

    texts = [segment(Words.of(document.text)).words for document in data.train]
    for document, words in zip(data.train, texts, strict=True):
        spans: dict[Span, int] = {}
        for mention in document.mentions:
            if mention.label in labels and (span := span_of(mention, words)).words:
                spans[span] = add(span.forms(words))
                mentions[spans[span]].append(mention)
        annotated.update((key, bool(span.gaps)) for span, key in spans.items())
    label_of_root = {root: label for label, roots in data.roots_by_label().items() for root in roots}
    for term, code in data.terms():
        if forms := Words.of(term).forms:
            label = label_of_root.get(data.task.scheme.path(code)[0], labels[0])
            known[add(forms)] = WordingCounts(labels.index(label) + 1, is_term=1)
    for key, its in mentions.items():
        [(label, _)], [(_, most)] = (
            Counter(getattr(m, name) for m in its).most_common(1) for name in ("label", "code")
        )
        known[key] = known[key]._replace(label=labels.index(label) + 1, code_share=most / len(its))
    seen = Counter((key, bool(span.gaps)) for words in texts for span, key in known.find(words.forms, labels))
    for key in {key for key, _ in (*seen, *annotated)}:
        known[key] = known[key]._replace(
            seen=seen[key, False],
            annotated=annotated[key, False],
            seen_with_gap=seen[key, True],
            annotated_with_gap=annotated[key, True],
        )
    return known
