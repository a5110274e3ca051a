"""What the models that find mentions share: taggers, ensembles and the dictionary."""

from collections.abc import Sequence

from codifica.models.base import CodificaModel
from codifica.models.configuration import AnnotatorConfig
from codifica.pipeline.analysis import Stage
from codifica.pipeline.protocols import Linker, Query, WordScores
from codifica.pipeline.rankings import Ranking
from codifica.pipeline.stages import build_stages
from codifica.pipeline.tags import TagSet, layer_tags
from codifica.registry.stage import registry_stages
from codifica.text.words import Words


class Annotator(CodificaModel):
    def __init__(self, config: AnnotatorConfig) -> None:
        super().__init__(config)
        self.tag_set, self.layers = TagSet(self.task.labels, config.tags), layer_tags(self.task)

    def score_words(self, texts: Sequence[Words], coded: Sequence[Sequence[range]], top_k: int) -> list[WordScores]:
        """The pipeline's `WordTagger` protocol."""
        raise NotImplementedError

    def span_linker(self) -> Linker | None:
        """The linker of the spans that it finds. None where the words' own codes are all that there is."""
        return None

    def rank_codes(self, queries: Sequence[Query], top_k: int) -> list[Ranking]:
        return self.pipeline().rank_terms([(query.term, query.label) for query in queries], top_k)

    def _stages(self) -> dict[str, Stage]:
        stages = build_stages(self.task, vars(self.config), self, self.span_linker(), self.rules)
        return stages | registry_stages(self.task, self.rules)
