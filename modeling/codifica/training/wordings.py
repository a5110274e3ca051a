"""Counting how each wording of a corpus was annotated."""

from collections import Counter, defaultdict

from codifica.core.record import Mention
from codifica.pipeline.tags import Span
from codifica.runtime.known_wordings import KnownWordings, WordingCounts
from codifica.text.hashes import wording_hash
from codifica.text.segmentation import segment
from codifica.text.words import Words, wording
from codifica.training.data import TrainingData
from codifica.training.targets import span_of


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
