"""Finding the corrections in the notes that a tagger is retrained on, for it to remember.

A few notes cannot move a network far without harm to what it knew. So it is trained gently, and this does the rest.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from codifica.compact.reranker import find_candidates
from codifica.core.record import Document, Mention
from codifica.models.tagger import Tagger
from codifica.models.tensors import numpy_weights
from codifica.pipeline.analysis import Analysis
from codifica.pipeline.overrides import Correction, Corrections, is_apart
from codifica.pipeline.pipeline import in_chunks
from codifica.pipeline.tags import Span
from codifica.text.wordings import find, word_hash, wording_hash
from codifica.training.targets import span_of

#: In words on each side, for a phrase that the notes annotate in more than one way.
_CONTEXT = 3
#: How often a wording was a candidate in the base's training.
_FAMILIAR = 3
#: Of each span: its code and its attributes.
_Labels = dict[Span, tuple[str | None, dict[str, Any]]]


def learn_corrections(model: Tagger, documents: Sequence[Document], base: Tagger) -> int:
    """Of what it or its base gets wrong. The base's own stay, unless the notes say otherwise. Counts the new ones."""
    former = [_predicted(model, its) for its in _analyses(base, documents)]
    keeps_task = model.task.scheme is base.task.scheme and {*base.task.labels} <= {*model.task.labels}
    inherited, model.config.corrections = (keeps_task and base.config.corrections) or (), None
    notes = [(its, _gold(model, its, note)) for its, note in zip(_analyses(model, documents), documents, strict=True)]
    places = [
        (its, gold, words)
        for (its, gold), before in zip(notes, former, strict=True)
        for words in _differences(gold, _predicted(model, its), before if keeps_task else gold)
    ]
    # A phrase is corrected wherever it occurs, unless the notes also annotate it in another way, or only one note
    # says that the model has misplaced a mention whose like it has often seen.
    general = [_correction(*place, 0) for place in places]
    support = Counter(phrase for phrase, _ in {(its.phrase, id(p[0])) for its, p in zip(general, places, strict=True)})
    contested, new = _contested(model, general, notes), []
    for place, its in zip(places, general, strict=True):
        is_local = its.phrase in contested or (support[its.phrase] == 1 and _is_familiar(model, *place))
        new.append(_correction(*place, _CONTEXT) if is_local else its)
    refuted = _contested(model, [*map(Correction._make, inherited)], notes)
    kept = {its[2]: list(its) for its in inherited if its[2] not in refuted}
    model.config.corrections = [*(kept | {its.phrase: list(its) for its in new}).values()] or None
    return len({its.phrase for its in new})


def _analyses(model: Tagger, documents: Sequence[Document]) -> list[Analysis]:
    return [analysis for chunk in in_chunks(documents) for analysis in model.pipeline().analyse(chunk)]


def _labels(model: Tagger, mention: Mention) -> dict[str, Any]:
    return {name: mention.attributes[name] for name in model.task.attributes if name in mention.attributes}


def _predicted(model: Tagger, analysis: Analysis) -> _Labels:
    return {span: (mention.code, _labels(model, mention)) for span, mention in analysis.mentions.items()}


def _gold(model: Tagger, analysis: Analysis, document: Document) -> _Labels:
    """What a mention leaves open is the model's to say. Of several codes, the model's own is as good as any."""
    gold, predicted, valid = _Labels(), _predicted(model, analysis), set(model.task.codes)
    for mention in document.mentions:
        if mention.label in model.task.labels and (span := span_of(mention, analysis.words)).words:
            code, attributes = predicted.get(span, (None, {}))
            if span not in gold or mention.code == code:
                gold[span] = mention.code if mention.code in valid else code, attributes | _labels(model, mention)
    return gold


def _differences(gold: _Labels, *predictions: _Labels) -> Iterator[range]:
    """Each run of overlapping spans in which a prediction differs from the gold."""
    start, stop, differs = 0, 0, False
    for span in sorted(set(gold).union(*predictions), key=lambda span: span.words.start):
        if span.words.start >= stop:
            yield from [range(start, stop)] * differs
            start, differs = span.words.start, False
        stop = max(stop, span.words.stop)
        differs |= any(its.get(span) != gold.get(span) for its in predictions)
    yield from [range(start, stop)] * differs


def _is_familiar(model: Tagger, analysis: Analysis, gold: _Labels, words: range) -> bool:
    """Of any span there that only one side has, by the reranker's counts."""
    spans = sorted(
        (its for its in {*gold} ^ {*analysis.mentions} if its.words.start in words), key=lambda s: s.words.start
    )
    if model.reranker is None or not spans:
        return False
    candidates = find_candidates([analysis.words], [dict.fromkeys(spans, (0.5,))], model.tag_set)
    assert candidates is not None
    arrays = numpy_weights(model.reranker)
    rows = find(arrays["keys"], candidates.keys[:, 0])
    return bool((arrays["counts"][rows[rows >= 0], 0] >= _FAMILIAR).any())


def _correction(analysis: Analysis, gold: _Labels, words: range, context: int) -> Correction:
    first = max(words.start - context, 0)
    forms = analysis.words.forms[first : words.stop + context]
    edges = words.start - first, words.stop - first
    return Correction(word_hash(forms[0]), len(forms), wording_hash(forms), *edges, _inside(gold, words, first))


def _inside(gold: _Labels, words: range, first: int) -> list[Any]:
    spans = sorted((span for span in gold if span.words.start in words), key=lambda s: (s.words.start, len(s.words)))
    return [[[[its.start - first, its.stop - first] for its in s.fragments], s.label, *gold[s]] for s in spans]


def _contested(model: Tagger, corrections: Sequence[Correction], notes: Sequence[tuple[Analysis, _Labels]]) -> set[int]:
    """The phrases whose correction would be wrong somewhere in the notes."""
    finder, contested = Corrections(corrections, model.task.scheme), set()
    for analysis, gold in notes:
        for first, its in finder.matches(analysis):
            words = range(first + its.start, first + its.stop)
            if not is_apart(words, gold) or _inside(gold, words, first) != its.mentions:
                contested.add(its.phrase)
    return contested
