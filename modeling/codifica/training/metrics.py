"""The score that picks a tagger's best checkpoint."""

from typing import Any

from codifica.models.axis_heads import IGNORED
from codifica.models.tagger import Tagger
from codifica.scoring.measures import count_matches


class SpanF1:
    """A `compute_metrics` for the `Trainer`: exact-span precision, recall and F1.

    The windows are joined again first, so a mention across an edge counts once, whole.
    """

    def __init__(self, model: Tagger) -> None:
        self._tags, self._constrained = model.tag_set, model.config.constrained

    def __call__(self, evaluation: Any) -> dict[str, float]:
        labels = evaluation.label_ids[0] if isinstance(evaluation.label_ids, tuple) else evaluation.label_ids
        own = labels != IGNORED
        predicted = self._tags.decode(evaluation.predictions[own], self._constrained)
        found, gold = ([(span.words, span.label) for span in self._tags.spans(its)] for its in (predicted, labels[own]))
        return count_matches(found, gold).scores()
