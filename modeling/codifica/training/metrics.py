"""The score that picks a tagger's best checkpoint."""

import logging
from typing import Any

import numpy as np

from codifica.models.base import hosted
from codifica.pipeline.tags import IGNORED, OUTSIDE
from codifica.runtime.code_axes import with_outside
from codifica.runtime.numeric import softmax
from codifica.scoring.ner_f1.span_f1 import count_matches

logger = logging.getLogger(__name__)


class SpanF1:
    """A `compute_metrics` for the `Trainer`: exact-span precision, recall and F1.

    The windows are joined again first, so a mention across an edge counts once, whole.
    """

    def __init__(self, model: Any) -> None:
        self._tags, self._constrained = hosted(model).tag_set, model.config.constrained
        for name in ("score_words", "decode"):
            module = getattr(getattr(model, name, None), "__module__", "codifica").rpartition(".")[2]
            if hosted(model) is not model and module not in ("modeling_cantemist", "modeling_meddoprof"):
                logger.warning(f"SpanF1 scores what `forward` gives, and does not see this model's own `{name}`")

    def __call__(self, evaluation: Any) -> dict[str, float]:
        labels = evaluation.label_ids[0] if isinstance(evaluation.label_ids, tuple) else evaluation.label_ids
        outputs = evaluation.predictions if isinstance(evaluation.predictions, tuple) else (evaluation.predictions,)
        own = labels != IGNORED
        tags = softmax(outputs[0][own])
        # The output's `veto` follows its logits, where the model has one.
        if len(outputs) > 1 and np.shape(outputs[1]) == labels.shape:
            tags = with_outside(tags, np.maximum(tags[:, OUTSIDE], outputs[1][own]))
        predicted = self._tags.decode(tags, self._constrained)
        found, gold = ([(span.words, span.label) for span in self._tags.spans(its)] for its in (predicted, labels[own]))
        return count_matches(found, gold).scores()
