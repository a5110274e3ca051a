"""The stages of a model's pipeline, in order, and those too small for a module of their own."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from codifica.core.local_rules import NO_LOCAL_RULES, LocalRules
from codifica.core.record import has_referents
from codifica.core.task import SEVERAL_CODES, Task
from codifica.pipeline.analysis import SHORTLIST, Analysis, Linker, Stage, WordTagger
from codifica.pipeline.assertion import Assertion
from codifica.pipeline.codes import Calibration, CodeRanker, Linking, TermCache, add_further_codes
from codifica.pipeline.overrides import Corrections, TermOverrides
from codifica.pipeline.spans import SpanDecoder
from codifica.pipeline.tags import TagSet
from codifica.text.segmentation import segment

# MERGED Knowing a text that a model was trained on, so that nobody takes its score there for a measurement.


def text_hash(text: str) -> str:
    """Return a short hash that does not depend on a byte order mark, the line endings or other spacing."""
    words = " ".join(text.removeprefix("\ufeff").split())
    return hashlib.sha256(words.encode("utf-8", "surrogatepass")).hexdigest()[:12]


def joined_hashes(groups: Iterable[str | None]) -> str | None:
    """Return the union of some hashes, or of lists of them, as a config stores it."""
    return " ".join(sorted({digest for group in groups for digest in (group or "").split()})) or None


class TrainingTexts:
    """The stage that sets `seen_in_training`."""

    def __init__(self, hashes: str) -> None:
        self._hashes = frozenset(hashes.split()) - {text_hash("")}

    def __call__(self, analyses: Sequence[Analysis]) -> None:
        for analysis in analyses:
            analysis.document.seen_in_training = text_hash(analysis.document.text) in self._hashes or None


def build_stages(
    task: Task,
    config: Mapping[str, Any],
    tagger: WordTagger | None,
    linker: Linker | None,
    rules: LocalRules = NO_LOCAL_RULES,
) -> dict[str, Stage]:
    """`config` is the checkpoint's. With no tagger, the stages can only link."""
    linking = Linking(task.scheme, None if linker is None else TermCache(linker), config.get("score_floor") or 0)
    if tagger is None:
        return {"linker": linking, **_term_stages(task, rules, [linking])}
    tags, tagging = TagSet(task.labels, config["tags"]), Tagging(tagger)
    by_class, corrections = has_referents(task.attributes), config.get("corrections")
    stages: dict[str, Stage | None] = {
        "segmentation": Segmenting(rules),
        "tagger": tagging,
        "spans": SpanDecoder(task, tags, config["constrained"], config["span_floor"], config["suggest"]),
        "linker": linking,
        "corrections": Corrections(corrections, task.scheme) if corrections else None,
        **_term_stages(task, rules, [tagging, linking], tags),
        "assertion": Assertion(rules, by_class),
        "further codes": add_further_codes if SEVERAL_CODES in task.overlaps else None,
        "codes": CodeRanker(task.scheme, config["ranking"], config["suggest"], by_class),
        "calibration": Calibration(config["calibration"]),
        "training texts": TrainingTexts(hashes) if (hashes := config.get("training_texts")) else None,
    }
    return {name: stage for name, stage in stages.items() if stage is not None}


def _term_stages(task: Task, rules: LocalRules, coding: list[Stage], tags: TagSet | None = None) -> dict[str, Stage]:
    return {"overrides": TermOverrides(task, rules, coding, tags)} if rules.terms else {}


@dataclass
class Segmenting:
    rules: LocalRules = NO_LOCAL_RULES

    def __call__(self, analyses: Sequence[Analysis]) -> None:
        for analysis in analyses:
            analysis.segmentation = segment(analysis.words, self.rules)
            analysis.words = analysis.segmentation.words


@dataclass
class Tagging:
    tagger: WordTagger

    def __call__(self, analyses: Sequence[Analysis]) -> None:
        texts, coded = [a.words for a in analyses], [[span.words for span in a.spans] for a in analyses]
        top_k = max((analysis.top_k for analysis in analyses), default=SHORTLIST)
        for analysis, scores in zip(analyses, self.tagger.score_words(texts, coded, top_k), strict=True):
            analysis.scores = scores


@dataclass
class ReviewThreshold:
    """Marks the mentions that score below `min_score`, and drops none."""

    min_score: float

    def __call__(self, analyses: Sequence[Analysis]) -> None:
        for analysis in analyses:
            for mention in analysis.document.mentions:
                mention.needs_review = (mention.score or 0) < self.min_score
