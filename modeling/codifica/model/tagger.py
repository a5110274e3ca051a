"""An encoder under several heads, read through sliding windows."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import PreTrainedModel
from transformers.utils import ModelOutput

from .annotator import Annotator
from .axis_heads import IGNORED, AxisHeads
from .base import CodificaModel, Fetch
from .compact_encoder import CompactEncoder
from .configuration import TaggerConfig, nested
from .crf import Crf
from .encoders import TwoExperts, build_encoder
from .errors import CodificaError
from .precision import half_on_gpu
from .ranking import Ranking
from .subwords import SubwordSplitter
from .tags import candidates
from .tokenizer_file import TOKENIZER_FILE, read_tokenizer
from .tree_heads import TreeHeads
from .windows import NO_WORD, Window, cut_passages, cut_windows, pick, stack_windows
from .word_scores import WordScores
from .words import Words

_CPU_BATCH_POSITIONS = 1024


@dataclass
class TaggerOutput(ModelOutput):
    loss: Tensor | None = None
    #: Windows by words by tags. Not computed in training mode.
    tag_probabilities: Tensor | None = None


class Tagger(Annotator):
    """The multi-head model of the CANTEMIST paper and the joint model of the MEDDOPROF paper.

    A word is read at its first subword. Its codes come from the linker if there is one, else from the code heads.
    """

    config_class = TaggerConfig

    def __init__(self, config: TaggerConfig) -> None:
        super().__init__(config)
        self.encoder = build_encoder(config.encoder or {})
        size = self.encoder.config.hidden_size
        self.dropout = nn.Dropout(config.dropout)
        self.tag_head = nn.Linear(size, len(self.tag_set))
        self.crf = Crf(self.tag_set) if config.crf else None
        self.layer_heads = nn.ModuleList(nn.Linear(size, len(tags)) for tags in self.layers.values())
        self.code_heads: AxisHeads | TreeHeads | None = None
        if config.code_heads == "axes":
            self.code_heads = AxisHeads(self.task, size, config.valid_codes_only)
        elif config.code_heads == "tree":
            self.code_heads = TreeHeads(self.task, size)
        self.linker: CodificaModel | None = self.build_part(config.linker) if config.linker else None
        self.splitter: SubwordSplitter
        #: Answers in the encoder's place, such as its int8 form.
        self.fast_encoder: Callable[[Tensor, Tensor], Tensor] | None = None
        # In a list, which keeps its weights out of the checkpoint.
        self._scouts: list[Annotator] = []
        self.post_init()

    @property
    def is_compact(self) -> bool:
        """Whether it has no pretrained encoder."""
        experts = self.encoder.children() if isinstance(self.encoder, TwoExperts) else [self.encoder]
        return all(isinstance(expert, CompactEncoder) for expert in experts if isinstance(expert, PreTrainedModel))

    def set_tokenizer(self, tokenizer: Tokenizer) -> None:
        self.splitter = SubwordSplitter(tokenizer, self.config.folded)

    def set_linker(self, linker: CodificaModel | None) -> None:
        """Code the mentions with another linker or, given None, with the tagger's own code heads."""
        if linker is None and self.code_heads is None:
            raise CodificaError(f"{self.config.name} has no code heads, so it needs a linker")
        if linker is not None and linker.task.scheme.name != self.task.scheme.name:
            schemes = f"{linker.task.scheme.name} codes, and {self.config.name} needs {self.task.scheme.name}"
            raise CodificaError(f"the linker {linker.config.name} gives {schemes}")
        self.linker = linker and linker.to(self.device)
        self.config.linker = None if linker is None else nested(linker.config)

    def set_scout(self, scout: CodificaModel) -> None:
        """From now on, read only the passages in which a faster model suspects a mention."""
        if not isinstance(scout, Annotator) or not scout.task.matches(self.task):
            raise CodificaError(f"{scout.config.name} cannot scout for {self.config.name}: it does another task")
        self._scouts = [scout]

    def answer_settings(self) -> bytes:
        scouts = [scout.identity for scout in self._scouts]
        return super().answer_settings() + repr([scouts, self.fast_encoder is not None]).encode()

    def write_files(self, place: Callable[[str], Path]) -> None:
        self.splitter.tokenizer.save(str(place(TOKENIZER_FILE)), pretty=False)

    def read_files(self, fetch: Fetch) -> None:
        self.set_tokenizer(read_tokenizer(fetch(TOKENIZER_FILE)))

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor,
        word_positions: Tensor,
        labels: Tensor | None = None,
        layer_targets: Tensor | None = None,
        code_targets: Tensor | None = None,
        soft_tags: Tensor | None = None,
    ) -> TaggerOutput:
        """Labels are one a word, and -100 for the words of the context, which have no loss.

        A teacher's `soft_tags` stand in for the labels wherever they are not -100.
        """
        states = self._word_states(input_ids, attention_mask, word_positions)
        return TaggerOutput(
            loss=None if labels is None else self._loss(states, labels, layer_targets, code_targets, soft_tags),
            tag_probabilities=None if self.training else self._tag_probabilities(states, word_positions != NO_WORD),
        )

    def _word_states(self, input_ids: Tensor, attention_mask: Tensor, word_positions: Tensor) -> Tensor:
        if self.fast_encoder is None or torch.is_grad_enabled():
            states = self.encoder(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state
        else:
            states = self.fast_encoder(input_ids, attention_mask)
        return self.dropout(pick(states, word_positions.clamp(min=0)))

    def _loss(
        self,
        states: Tensor,
        labels: Tensor,
        layer_targets: Tensor | None,
        code_targets: Tensor | None,
        soft_tags: Tensor | None,
    ) -> Tensor:
        """The sum of the heads' cross-entropies, each a mean over the windows' own words."""
        own = labels != IGNORED
        own_states = states[own]
        tags = F.one_hot(labels.clamp(min=0), len(self.tag_set)).float()
        if soft_tags is not None:
            tags = torch.where(soft_tags == IGNORED, tags, soft_tags)
        if self.crf is None:
            loss = F.cross_entropy(self.tag_head(own_states).float(), tags[own], reduction="sum")
        else:
            log_emissions = self.tag_head(states).float().log_softmax(-1)
            with torch.autocast(states.device.type, enabled=False):
                loss = self.crf.loss(log_emissions, tags, own)
        if layer_targets is not None:
            for head, targets in zip(self.layer_heads, layer_targets[own].unbind(1), strict=True):
                loss = loss + F.cross_entropy(head(own_states).float(), targets, reduction="sum")
        if self.code_heads is not None and code_targets is not None:
            loss = loss + self.code_heads.loss(own_states, code_targets[own])
        return loss / len(own_states)

    def _tag_probabilities(self, states: Tensor, is_word: Tensor) -> Tensor:
        log_emissions = self.tag_head(states).float().log_softmax(-1)
        with torch.autocast(states.device.type, enabled=False):
            tags = log_emissions.exp() if self.crf is None else self.crf.marginals(log_emissions, is_word)
        return tags if self.code_heads is None else self.code_heads.veto(states, tags)

    def _windows(self, texts: Sequence[Words], forced: Sequence[list[int]]) -> Iterator[tuple[int, Window]]:
        sizes = self.config.window, self.config.context, self.splitter.opening, self.splitter.closing
        scouted = [scout.to(self.device).score_words(texts, [[]] * len(texts), 1) for scout in self._scouts]
        for index, words in enumerate(texts):
            subwords = self.splitter.split(words.forms)
            if scouted:
                suspects = np.flatnonzero(candidates(scouted[0][index].tags)).tolist()
                windows = cut_passages(subwords, sorted({*suspects, *forced[index]}), *sizes)
            else:
                windows = cut_windows(subwords, *sizes)
            yield from ((index, window) for window in windows)

    def score_words(self, texts: Sequence[Words], coded: Sequence[Sequence[range]], top_k: int) -> list[WordScores]:
        results = [
            WordScores(
                self.tag_set.all_outside(len(words)), {n: t.all_outside(len(words)) for n, t in self.layers.items()}
            )
            for words in texts
        ]
        forced = [[word for span in spans for word in span] for spans in coded]
        work = sorted(self._windows(texts, forced), key=lambda item: -len(item[1].input_ids))
        device, is_compact = self.device, self.is_compact
        for batch in self._batches(work):
            inputs = {name: value.to(device) for name, value in stack_windows([w for _, w in batch]).items()}
            # Only a large encoder gains from half precision, which makes scores depend on the batch.
            with nullcontext() if is_compact else half_on_gpu(device):
                states = self._word_states(**inputs).float()
            tags = self._tag_probabilities(states, inputs["word_positions"] != NO_WORD).cpu().numpy()
            layers = [head(states).float().softmax(-1).cpu().numpy() for head in self.layer_heads]
            for row, (index, window) in enumerate(batch):
                scores, own = results[index], slice(window.own.start, window.own.stop)
                scores.tags[own] = tags[row, window.own_slice]
                for target, layer in zip(scores.layers.values(), layers, strict=True):
                    target[own] = layer[row, window.own_slice]
                if self.code_heads is not None and self.linker is None:
                    wanted = np.flatnonzero(candidates(scores.tags[own]) | np.isin(window.own, forced[index]))
                    if wanted.size:
                        rankings = self.code_heads.rank(states[row, window.own_slice][wanted], top_k)
                        scores.codes.update(zip((wanted + own.start).tolist(), rankings, strict=True))
        return results

    def _batches(self, work: Sequence[tuple[int, Window]]) -> Iterator[list[tuple[int, Window]]]:
        """Of windows that come longest first. On a CPU, a transformer gains nothing from large batches or padding.

        The int8 encoder drops the padding itself, and shares a batch's windows among its threads.
        """
        is_frugal = self.device.type == "cpu" and not self.is_compact and self.fast_encoder is None
        batch: list[tuple[int, Window]] = []
        size = self.config.batch_size
        for item in work:
            longest = len((batch[0] if batch else item)[1].input_ids)
            is_wasteful = len(batch) * longest >= _CPU_BATCH_POSITIONS or len(item[1].input_ids) < 0.9 * longest
            if len(batch) == size or (is_frugal and is_wasteful):
                yield batch
                batch = []
            batch.append(item)
        if batch:
            yield batch

    def ask_linkers(self, queries: Sequence[tuple[str, str | None]], top_k: int) -> list[Ranking]:
        return super().ask_linkers(queries, top_k) if self.linker is None else self.linker.rank_terms(queries, top_k)
