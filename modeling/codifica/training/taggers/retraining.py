"""Training a tagger from a base model: what it inherits, and the corrections that it remembers.

A few notes cannot move a network far without harm to what it knew. So the network is trained gently, and each phrase
that is still wrong afterwards is stored as a correction.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch

from codifica.compact.reranker import as_candidates
from codifica.core.record import Document, Mention
from codifica.models.layers import AxisHeads
from codifica.models.tagger import Tagger
from codifica.models.tensors import numpy_weights
from codifica.pipeline.analysis import Analysis
from codifica.pipeline.overrides import Correction, Corrections, is_apart
from codifica.pipeline.pipeline import in_chunks
from codifica.pipeline.tags import Span
from codifica.text.wordings import find, word_hash, wording_hash
from codifica.training.dataset import span_of
from codifica.training.fitting import copy_shared_rows

#: A correction that must not apply everywhere needs the same words, this many, on each side.
_CONTEXT_WORDS = 3
#: A wording is familiar if it was a candidate this often in the base's training.
_FAMILIAR_COUNT = 3

#: The code and the attributes of each span.
_Annotations = dict[Span, tuple[str | None, dict[str, Any]]]


@torch.no_grad()
def inherit_heads(tagger: Tagger, base: Tagger) -> None:
    """Copy the base's weights for each tag and code that the two taggers share. New ones start afresh."""
    tags, old_tags = list(tagger.tag_set.tags), list(base.tag_set.tags)
    copy_shared_rows(tagger.tag_head.parameters(), tags, base.tag_head.parameters(), old_tags)
    if tagger.crf is not None and base.crf is not None:
        shared = [tag for tag in tags if tag in old_tags]
        new, old = torch.tensor([*map(tags.index, shared)]), torch.tensor([*map(old_tags.index, shared)])
        tagger.crf.transitions[new[:, None], new] = base.crf.transitions[old[:, None], old]
    old_heads = dict(zip(base.layers, base.layer_heads, strict=True))
    for (name, layer), head in zip(tagger.layers.items(), tagger.layer_heads, strict=True):
        if name in old_heads:
            copy_shared_rows(head.parameters(), layer.tags, old_heads[name].parameters(), base.layers[name].tags)
    heads, base_heads = tagger.code_heads, base.code_heads
    if heads is None or base_heads is None or tagger.task.scheme is not base.task.scheme:
        return
    if isinstance(heads, AxisHeads) and isinstance(base_heads, AxisHeads):
        for axis, (head, old_head) in enumerate(zip(heads.classifiers, base_heads.classifiers, strict=True)):
            values, old_values = [None, *heads.axes.values[axis]], [None, *base_heads.axes.values[axis]]
            copy_shared_rows(head.parameters(), values, old_head.parameters(), old_values)
    elif type(heads) is type(base_heads) and tagger.task.codes == base.task.codes:
        heads.load_state_dict(base_heads.state_dict())


def inherit_reranker(tagger: Tagger, base: Tagger) -> None:
    """Take the base's reranker and the floors that were fitted over it, unless the labels or the overlaps are new."""
    if base.reranker and tagger.task.labels == base.task.labels and tagger.task.overlaps == base.task.overlaps:
        tagger.reranker = base.reranker
        for name in ("reranker", "span_floor", "score_floor"):
            setattr(tagger.config, name, getattr(base.config, name))


class _Note(NamedTuple):
    """A training note, as the retrained model reads it and as it was annotated."""

    analysis: Analysis
    gold: _Annotations

    def correction(self, words: range, context: int) -> Correction:
        """Return the correction that gives these words their gold mentions, between `context` words on each side."""
        first = max(words.start - context, 0)
        forms = self.analysis.words.forms[first : words.stop + context]
        edges = words.start - first, words.stop - first
        return Correction(word_hash(forms[0]), len(forms), wording_hash(forms), *edges, self.mentions(words, first))

    def mentions(self, words: range, first: int) -> list[Any]:
        """Return the gold mentions that begin in these words, as a correction stores them: counted from `first`."""
        spans = [span for span in self.gold if span.words.start in words]
        spans.sort(key=lambda span: (span.words.start, len(span.words)))
        return [[[[f.start - first, f.stop - first] for f in s.fragments], s.label, *self.gold[s]] for s in spans]


def learn_corrections(model: Tagger, documents: Sequence[Document], base: Tagger) -> int:
    """Store a correction wherever the model or its base differs from the documents, and return how many that makes.

    The base's own corrections stay, unless the documents contradict them.
    """
    base_predictions = [_predicted(model, analysis) for analysis in _analyses(base, documents)]
    keeps_task = model.task.scheme is base.task.scheme and {*base.task.labels} <= {*model.task.labels}
    inherited = [*map(Correction._make, base.config.corrections or ())] if keeps_task else []
    model.config.corrections = None
    notes, mistakes = [], []
    for analysis, document, by_base in zip(_analyses(model, documents), documents, base_predictions, strict=True):
        note = _Note(analysis, _gold(model, analysis, document))
        notes.append(note)
        for words in _differences(note.gold, _predicted(model, analysis), by_base if keeps_task else note.gold):
            mistakes.append((note, words, note.correction(words, 0)))
    # A phrase is corrected wherever it occurs, unless the notes also annotate it in another way, or only one note
    # says that the model has misplaced a mention whose like it has often seen.
    contested = _contested(model, [general for _, _, general in mistakes], notes)
    support = Counter(phrase for phrase, _ in {(general.phrase, id(note)) for note, _, general in mistakes})
    new = {}
    for note, words, general in mistakes:
        is_local = general.phrase in contested or (support[general.phrase] == 1 and _is_familiar(model, note, words))
        correction = note.correction(words, _CONTEXT_WORDS) if is_local else general
        new[correction.phrase] = correction
    refuted = _contested(model, inherited, notes)
    kept = {correction.phrase: correction for correction in inherited if correction.phrase not in refuted}
    model.config.corrections = [*map(list, (kept | new).values())] or None
    return len(new)


def _analyses(model: Tagger, documents: Sequence[Document]) -> list[Analysis]:
    return [analysis for chunk in in_chunks(documents) for analysis in model.pipeline().analyse(chunk)]


def _learned_attributes(model: Tagger, mention: Mention) -> dict[str, Any]:
    return {name: mention.attributes[name] for name in model.task.attributes if name in mention.attributes}


def _predicted(model: Tagger, analysis: Analysis) -> _Annotations:
    return {span: (mention.code, _learned_attributes(model, mention)) for span, mention in analysis.mentions.items()}


def _gold(model: Tagger, analysis: Analysis, document: Document) -> _Annotations:
    """Return a document's annotations. The model decides what a mention leaves open, and between a span's codes."""
    gold, predicted, valid = _Annotations(), _predicted(model, analysis), set(model.task.codes)
    for mention in document.mentions:
        if mention.label in model.task.labels and (span := span_of(mention, analysis.words)).words:
            code, attributes = predicted.get(span, (None, {}))
            if span not in gold or mention.code == code:
                code = mention.code if mention.code in valid else code
                gold[span] = code, attributes | _learned_attributes(model, mention)
    return gold


def _differences(gold: _Annotations, *predictions: _Annotations) -> list[range]:
    """Return the words of each run of overlapping spans in which a prediction differs from the gold."""
    spans = set(gold).union(*predictions)
    runs: list[range] = []
    for words in sorted((span.words for span in spans), key=lambda words: words.start):
        if runs and words.start < runs[-1].stop:
            runs[-1] = range(runs[-1].start, max(runs[-1].stop, words.stop))
        else:
            runs.append(words)
    wrong = {span.words.start for span in spans if any(other.get(span) != gold.get(span) for other in predictions)}
    return [run for run in runs if not wrong.isdisjoint(run)]


def _is_familiar(model: Tagger, note: _Note, words: range) -> bool:
    """Return whether the reranker has often seen the wording of a span that is missed or spurious in these words."""
    spans = [span for span in note.gold.keys() ^ note.analysis.mentions.keys() if span.words.start in words]
    proposals: Any = dict.fromkeys(sorted(spans, key=lambda span: span.words.start), (0.5,))
    if model.reranker is None or not (candidates := as_candidates([note.analysis.words], [proposals], model.tag_set)):
        return False
    arrays = numpy_weights(model.reranker)
    rows = find(arrays["keys"], candidates.keys[:, 0])
    return bool((arrays["counts"][rows[rows >= 0], 0] >= _FAMILIAR_COUNT).any())


def _contested(model: Tagger, corrections: Iterable[Correction], notes: Sequence[_Note]) -> set[int]:
    """Return the phrases whose correction would be wrong somewhere in the notes."""
    finder, contested = Corrections(corrections, model.task.scheme), set()
    for note in notes:
        for first, correction in finder.matches(note.analysis):
            words = range(first + correction.start, first + correction.stop)
            if not is_apart(words, note.gold) or note.mentions(words, first) != correction.mentions:
                contested.add(correction.phrase)
    return contested
