"""The stages of a model's pipeline, in order, and those too small for a module of their own."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import partial
from typing import Any

from codifica.core.local_rules import NO_LOCAL_RULES, LocalRules
from codifica.core.record import has_referents
from codifica.core.task import SEVERAL_CODES, Task
from codifica.pipeline.analysis import SHORTLIST, Analysis, Linker, Stage, WordTagger
from codifica.pipeline.assertion import flag_mentions
from codifica.pipeline.codes import TermCache, add_further_codes, calibrate_scores, link_spans, rank_document_codes
from codifica.pipeline.overrides import Corrections, TermOverrides
from codifica.pipeline.spans import SpanDecoder
from codifica.pipeline.tags import TagSet
from codifica.text.segmentation import segment


def build_stages(
    task: Task,
    config: Mapping[str, Any],
    tagger: WordTagger | None,
    linker: Linker | None,
    rules: LocalRules = NO_LOCAL_RULES,
) -> dict[str, Stage]:
    """Return by name the stages that a checkpoint's config asks for. Without a tagger, they can only link."""
    scheme, cached_linker = task.scheme, None if linker is None else TermCache(linker)
    linking = partial(link_spans, scheme=scheme, linker=cached_linker, floor=config.get("score_floor") or 0)
    if tagger is None:
        return {"linker": linking} | ({"overrides": TermOverrides(task, rules, [linking])} if rules.terms else {})
    tags, tagging = TagSet(task.labels, config["tags"]), Tagging(tagger)
    by_class, suggest = has_referents(task.attributes), config["suggest"]
    ranking = partial(rank_document_codes, scheme=scheme, rule=config["ranking"], suggest=suggest, by_class=by_class)
    learned = set((config.get("training_texts") or "").split()) - {text_hash("")}
    stages: dict[str, Stage | None] = {
        "segmentation": partial(segment_texts, rules=rules),
        "tagger": tagging,
        "spans": SpanDecoder(task, tags, config["constrained"], config["span_floor"], suggest),
        "linker": linking,
        "corrections": Corrections(config["corrections"], scheme) if config.get("corrections") else None,
        "overrides": TermOverrides(task, rules, [tagging, linking], tags) if rules.terms else None,
        "assertion": partial(flag_mentions, rules=rules, by_class=by_class),
        "further codes": add_further_codes if SEVERAL_CODES in task.overlaps else None,
        "codes": ranking,
        "calibration": partial(calibrate_scores, curve=config["calibration"]),
        "training texts": partial(_mark_training_texts, hashes=learned) if learned else None,
    }
    return {name: stage for name, stage in stages.items() if stage is not None}


def segment_texts(analyses: Sequence[Analysis], rules: LocalRules = NO_LOCAL_RULES) -> None:
    for analysis in analyses:
        analysis.segmentation = segment(analysis.words, rules)
        analysis.words = analysis.segmentation.words


@dataclass
class Tagging:
    """The stage that gives each word its scores."""

    tagger: WordTagger

    def __call__(self, analyses: Sequence[Analysis]) -> None:
        texts, coded = [a.words for a in analyses], [[span.words for span in a.spans] for a in analyses]
        top_k = max((analysis.top_k for analysis in analyses), default=SHORTLIST)
        for analysis, scores in zip(analyses, self.tagger.score_words(texts, coded, top_k), strict=True):
            analysis.scores = scores


def text_hash(text: str) -> str:
    """Return a short hash that does not depend on a byte order mark, the line endings or other spacing."""
    words = " ".join(text.removeprefix("\ufeff").split())
    return hashlib.sha256(words.encode("utf-8", "surrogatepass")).hexdigest()[:12]


def joined_hashes(groups: Iterable[str | None]) -> str | None:
    """Return the union of some hashes, or of lists of them, as a config stores it."""
    return " ".join(sorted({digest for group in groups for digest in (group or "").split()})) or None


def _mark_training_texts(analyses: Sequence[Analysis], hashes: Set[str]) -> None:
    """Mark the texts that the model was trained on, so that nobody takes its score there for a measurement."""
    for analysis in analyses:
        analysis.document.seen_in_training = text_hash(analysis.document.text) in hashes or None


@dataclass
class ReviewThreshold:
    """The stage that marks the mentions that score below `min_score`, and drops none."""

    min_score: float

    def __call__(self, analyses: Sequence[Analysis]) -> None:
        for analysis in analyses:
            for mention in analysis.document.mentions:
                mention.needs_review = (mention.score or 0) < self.min_score
