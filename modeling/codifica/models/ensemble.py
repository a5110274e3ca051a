"""Models that vote. An ensemble is itself a model, so it can vote in another."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from torch import nn

from codifica.core.errors import CodificaError
from codifica.core.task import NO_LOCAL_RULES
from codifica.models.base import Annotator, CodificaModel
from codifica.models.configuration import EnsembleConfig, nested
from codifica.pipeline.analysis import Linker, LinkerVote, TaggerVote, WordScores
from codifica.pipeline.pipeline import joined_hashes
from codifica.text.words import Words


class Ensemble(Annotator):
    """A model that predicts by the word-wise soft vote of its members."""

    config_class = EnsembleConfig

    def __init__(self, config: EnsembleConfig) -> None:
        super().__init__(config)
        self.members: Any = nn.ModuleList(self.build_part(member) for member in config.members or ())
        self.linker = self.build_part(config.linker) if config.linker else None
        self.post_init()

    @classmethod
    def from_members(cls, models: Sequence[CodificaModel], name: str = "ensemble") -> "Ensemble":
        """Join models of one task. The ensemble holds the models themselves, and takes the lowest of their floors."""
        if not models:
            raise CodificaError("an ensemble needs at least one member")
        first = models[0]
        for model in models:
            if not isinstance(model, Annotator):
                raise CodificaError(f"{model.config.name} is a linker, and only models that find mentions can vote")
            if model.config.archive:
                raise CodificaError(f"{model.config.name} has learned from an archive, which a vote would leave out")
            if not model.task.matches(first.task):
                raise CodificaError(
                    f"{first.config.name} and {model.config.name} cannot vote together: their tasks "
                    f"({first.task.name} and {model.task.name}) differ in labels or code scheme"
                )
        task = replace(
            first.task,
            entities=list(dict.fromkeys(entity for model in models for entity in model.task.entities)),
            overlaps=sorted({kind for model in models for kind in model.task.overlaps}),
            codes=sorted({code for model in models for code in model.task.codes}),
        )
        config = EnsembleConfig(
            name=name,
            task=task.to_dict(),
            tags="bioes" if all(model.config.tags == "bioes" for model in models) else "bio",
            constrained=any(model.config.constrained for model in models),
            ranking="best" if all(model.config.ranking == "best" for model in models) else "any",
            span_floor=min(model.config.span_floor for model in models),
            score_floor=min(model.config.score_floor for model in models),
            corrections=[correction for model in models for correction in model.config.corrections or ()] or None,
            training_texts=joined_hashes(model.config.training_texts for model in models),
            base_models=sorted({name for model in models for name in model.config.base_models or ()}),
            suggest=any(model.config.suggest for model in models),
            abbreviations=any(model.config.abbreviations for model in models),
            # A vote of different models is calibrated by none of their curves.
            calibration=first.config.calibration if all(m.identity == first.identity for m in models) else None,
        )
        ensemble = cls(config)
        ensemble.members.extend(models)
        ensemble.config.members = [nested(model.config) for model in models]
        ensemble.terminology = next((model.terminology for model in models if model.terminology), None)
        ensemble.rules = next((model.rules for model in models if model.rules != NO_LOCAL_RULES), NO_LOCAL_RULES)
        return ensemble.eval()

    def score_words(self, texts: Sequence[Words], coded: Sequence[Sequence[range]], top_k: int) -> list[WordScores]:
        voters = [(member, member.tag_set) for member in self.members]
        voted = TaggerVote(self.task, self.tag_set, voters).score_words(texts, coded, top_k)
        # A linker takes the place of the members' codes, but their vote on the spans stands.
        return voted if self.linker is None else [replace(scores, codes={}, outside_weights=None) for scores in voted]

    def span_linker(self) -> Linker:
        return self.linker or LinkerVote([member.span_linker() for member in self.members])
