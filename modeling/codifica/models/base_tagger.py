"""What the pipeline needs of any model that tags windows of words, whether it is a `Tagger` or a paper's model."""

from collections.abc import Sequence
from typing import Any

from torch import nn

from codifica.core.errors import CodificaError
from codifica.models.annotator import Annotator
from codifica.models.base import CodificaModel, hosted
from codifica.models.configuration import TaggerConfig, nested
from codifica.pipeline.identity import Part, digest_of
from codifica.pipeline.protocols import WordScores
from codifica.runtime.checkpoint import TAGGER
from codifica.runtime.compact import is_compact
from codifica.runtime.tagger import HeadLayout, WindowTagger
from codifica.text.subwords import SubwordSplitter
from codifica.text.words import Words


class BaseTagger(Annotator):
    """A word is read at its first subword. Its codes come from the linker if there is one, else from the code heads."""

    encoder: Any
    linker: CodificaModel | None
    splitter: SubwordSplitter

    def __init__(self, config: TaggerConfig) -> None:
        super().__init__(config)
        self.layout = HeadLayout(self.task, vars(config))
        # In lists, which keep them out of the checkpoint.
        self._scouts: list[Annotator] = []
        self._int8_encoders: list[nn.Module] = []

    @property
    def network(self) -> Any:
        """The module whose `forward` is trained, and predicts."""
        return self

    @property
    def is_compact(self) -> bool:
        """Whether it has no pretrained encoder."""
        return is_compact(self.config.encoder)

    @property
    def int8_encoder(self) -> nn.Module | None:
        return next(iter(self._int8_encoders), None)

    def set_int8_encoder(self, encoder: nn.Module) -> None:
        """From now on, predict with this in place of the encoder."""
        self._int8_encoders = [encoder]

    def set_linker(self, linker: CodificaModel | None) -> None:
        """Code the mentions with another linker or, given None, with the tagger's own code heads."""
        linker = hosted(linker)
        if linker is None and self.layout.codes is None:
            raise CodificaError(f"{self.config.name} has no code heads, so it needs a linker")
        self._check_scheme(linker)
        self.linker = linker and linker.to(self.device)
        self._pipeline = None
        self.config.linker = None if linker is None else nested(linker.config)

    def set_scout(self, scout: CodificaModel) -> None:
        """From now on, read only the passages in which a faster model sees a possible mention."""
        if not isinstance(scout, Annotator) or not scout.task.matches(self.task):
            raise CodificaError(f"{scout.config.name} cannot scout for {self.config.name}: it does another task")
        self._scouts = [scout]

    def span_linker(self) -> CodificaModel | None:
        return self.linker

    def score_words(self, texts: Sequence[Words], coded: Sequence[Sequence[range]], top_k: int) -> list[WordScores]:
        tagger = self._window_tagger(self._scouts[0].to(self.device) if self._scouts else None)
        with self._inference(self.network):
            return tagger.score_words(texts, coded, top_k)

    def _window_tagger(self, scout: Annotator | None) -> WindowTagger:
        raise NotImplementedError

    def _identity_part(self) -> Part:
        scouts, int8 = [scout._identify() for scout in self._scouts], bool(self._int8_encoders)
        code = self.subclass_name and digest_of([self.subclass_name, vars(type(self.network)).get("source_code")])
        return Part(TAGGER, vars(self.config), [self.splitter.digest], code or "", scouts, int8)
