"""Word-wise soft voting. An ensemble is itself a model, so it can vote in another."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from torch import nn

from .annotator import Annotator
from .base import CodificaModel
from .configuration import EnsembleConfig, nested
from .errors import CodificaError
from .ranking import Ranking, add_rankings, led_by
from .word_scores import WordScores
from .words import Words


def vote_on_code(ballots: Sequence[Ranking]) -> Ranking:
    """Each member votes for its best code, with that code's probability. An empty ballot abstains.

    The winner's weight is its votes over the number of members. Runners-up follow with their mean probability.
    """
    tally = add_rankings((ballot[:1] for ballot in ballots), len(ballots))
    return led_by(tally[0], add_rankings(ballots, len(ballots))) if tally else []


def _mean(probabilities: Sequence[np.ndarray]) -> np.ndarray:
    # In double precision the mean of equal votes is exactly that vote.
    return np.asarray(np.mean(probabilities, axis=0, dtype=np.float64), np.float32)


class Ensemble(Annotator):
    config_class = EnsembleConfig

    def __init__(self, config: EnsembleConfig) -> None:
        super().__init__(config)
        self.members = nn.ModuleList(self.build_part(member) for member in config.members or ())
        self.post_init()

    @classmethod
    def of(cls, models: Sequence[CodificaModel], name: str = "ensemble") -> "Ensemble":
        if not models:
            raise CodificaError("an ensemble needs at least one member")
        first = models[0]
        for model in models:
            if not isinstance(model, Annotator):
                raise CodificaError(f"{model.config.name} is a linker, and only models that find mentions can vote")
            if not model.task.matches(first.task):
                raise CodificaError(
                    f"{first.config.name} and {model.config.name} cannot vote together: their tasks "
                    f"({first.task.name} and {model.task.name}) differ in labels or code scheme"
                )
        task = replace(
            first.task,
            entities=list(dict.fromkeys(entity for model in models for entity in model.task.entities)),
            codes=sorted({code for model in models for code in model.task.codes}),
        )
        config = EnsembleConfig(
            name=name,
            task=task.to_dict(),
            tags="bioes" if all(model.config.tags == "bioes" for model in models) else "bio",
            constrained=any(model.config.constrained for model in models),
            ranking="best" if all(model.config.ranking == "best" for model in models) else "any",
            span_floor=min(model.config.span_floor for model in models),
            suggest=any(model.config.suggest for model in models),
            # A vote of different models is calibrated by none of their curves.
            calibration=first.config.calibration if all(m.identity == first.identity for m in models) else None,
        )
        ensemble = cls(config)
        ensemble.members.extend(models)
        ensemble.config.members = [nested(model.config) for model in models]
        return ensemble.eval()

    def _voters(self) -> list[Annotator]:
        return [member for member in self.members if isinstance(member, Annotator)]

    def score_words(self, texts: Sequence[Words], coded: Sequence[Sequence[range]], top_k: int) -> list[WordScores]:
        by_member = [member.score_words(texts, coded, top_k) for member in self._voters()]
        return [self.vote(ballots) for ballots in zip(*by_member, strict=True)]

    def vote(self, ballots: Sequence[WordScores]) -> WordScores:
        """One text's scores, from each member's."""
        tags = [
            member.tag_set.convert(ballot.tags, self.tag_set)
            for member, ballot in zip(self._voters(), ballots, strict=True)
        ]
        layers = {name: _mean([b.layers[name] for b in ballots if name in b.layers]) for name in self.layers}
        words = {word for ballot in ballots for word in ballot.codes}
        codes = {word: vote_on_code([ballot.codes.get(word, []) for ballot in ballots]) for word in words}
        return WordScores(_mean(tags), layers, codes)

    def ask_linkers(self, queries: Sequence[tuple[str, str | None]], top_k: int) -> list[Ranking]:
        by_member = [member.ask_linkers(queries, top_k) for member in self._voters()]
        return [add_rankings(ballots, len(ballots)) for ballots in zip(*by_member, strict=True)]
