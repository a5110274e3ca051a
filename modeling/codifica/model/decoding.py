"""From one text's word scores to its document: mentions, flags, entities and ranked codes."""

from collections import defaultdict
from collections.abc import Mapping

from .assertion import is_affirmed, set_flags
from .calibration import calibrated
from .configuration import AnnotatorConfig
from .document import Document, Mention, ScoredCode
from .ranking import Ranking, add_rankings, scaled
from .span_chances import LEAST_CHANCE, span_chances
from .tags import Span, TagSet
from .task import Task
from .word_scores import WordScores
from .words import Words

_RUNNERS_UP = 3


class Decoder:
    """Finds the spans at once. Their codes come later, so that a linker can take many texts' spans together."""

    def __init__(
        self,
        config: AnnotatorConfig,
        task: Task,
        tags: TagSet,
        layers: Mapping[str, TagSet],
        words: Words,
        scores: WordScores,
    ) -> None:
        # Read once: a config is slow to ask.
        self._calibration, self._suggests, self._ranking = config.calibration, config.suggest, config.ranking
        self._constrained, floor = config.constrained, config.span_floor
        self._task, self._layers, self._words, self._scores = task, layers, words, scores
        chances = span_chances(scores.tags, tags)
        decoded = {
            span: chances.get(span, LEAST_CHANCE) for span in tags.spans(tags.decode(scores.tags, config.constrained))
        }
        self._mentions = [span for span, chance in decoded.items() if chance >= floor]
        #: The spans to link, with their chances: the mentions and, to suggest codes, those that fell short.
        self.spans = chances | decoded if config.suggest else {span: decoded[span] for span in self._mentions}

    def document(self, name: str, identity: str, links: Mapping[Span, Ranking]) -> Document:
        # The heads' probabilities already allow for a word being in no mention; a linker's do not.
        rankings = {
            span: add_rankings([self._scores.mean_codes(span.words), scaled(links[span], chance)])
            for span, chance in self.spans.items()
        }
        mentions = [self._mention(span, rankings[span]) for span in self._mentions]
        set_flags(self._words, mentions, [span.words for span in self._mentions])
        return Document(name, self._words.text, mentions, self._codes(mentions, rankings), identity, self._entities())

    def _located(self, span: Span, score: float) -> Mention:
        start, end = self._words.offsets(span.words)
        return Mention(start, end, self._words.text[start:end], span.label, score=score)

    def _scored(self, code: str, score: float) -> ScoredCode:
        return ScoredCode(code, calibrated(score, self._calibration), isco_group=self._task.scheme.isco_group(code))

    def _mention(self, span: Span, ranking: Ranking) -> Mention:
        mention = self._located(span, calibrated(self.spans[span], self._calibration))
        for name in self._task.attributes:
            rows = self._scores.layers[name][span.words.start : span.words.stop]
            mention.attributes[name] = self._layers[name].likeliest_label(rows)
        if ranking:
            best, *mention.alternatives = (self._scored(*item) for item in ranking[: 1 + _RUNNERS_UP])
            mention.code, mention.score, mention.isco_group = best.code, best.score, best.isco_group
        return mention

    def _entities(self) -> list[Mention]:
        entities = []
        for name in self._task.entities:
            tags, probabilities = self._layers[name], self._scores.layers[name]
            chances = span_chances(probabilities, tags)
            spans = tags.spans(tags.decode(probabilities, self._constrained))
            entities += [self._located(span, round(chances.get(span, LEAST_CHANCE), 6)) for span in spans]
        return sorted(entities, key=lambda entity: (entity.start, entity.end))

    def _codes(self, mentions: list[Mention], rankings: Mapping[Span, Ranking]) -> list[ScoredCode]:
        """The mentions' codes, then the suggested ones."""
        # Ranked by the doubt that is left, which keeps its precision where a score would round to 1.
        doubts: dict[str, float] = defaultdict(lambda: 1.0)
        for ranking in rankings.values():
            for code, score in ranking if self._suggests else ranking[:1]:
                doubt = max(1 - score, 1e-4)
                doubts[code] = doubts[code] * doubt if self._ranking == "any" else min(doubts[code], 1 - score)
        carried = {mention.code for mention in mentions}
        affirmed = {mention.code for mention in mentions if is_affirmed(mention)}
        codes, ceiling = [], 1.0
        for code in sorted(doubts, key=lambda code: (code not in carried, doubts[code], code)):
            if code in carried or 1 - doubts[code] >= LEAST_CHANCE:
                ceiling = min(ceiling, 1 - doubts[code])
                codes.append(self._scored(code, ceiling))
                codes[-1].affirmed, codes[-1].suggested = code in affirmed, code not in carried
        return codes
