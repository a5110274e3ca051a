"""Fitting the sentence gate: some word of each mention must score high, and every word of an empty sentence low."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from codifica.core.record import Document
from codifica.models.stored_arrays import GateArrays
from codifica.models.tagger import Tagger
from codifica.runtime.gate import SHORT_SENTENCE, WORD_BUCKETS, SentenceGate, word_buckets
from codifica.text.segmentation import segment
from codifica.text.subwords import Subwords
from codifica.text.words import Words, fold
from codifica.training.data import TrainingData
from codifica.training.synthetic import synthetic_texts

_HELD_OUT_ONE_IN = 4
_STEPS = 150
_MENTION_WEIGHT = 10
_PENALTY = 0.3


class _Bags:
    """Sets of words, each of which scores as its best word."""

    def __init__(self, bags: Iterable[list[str]], numbers: dict[str, int]) -> None:
        rows = [sorted({numbers.setdefault(fold(word), len(numbers)) for word in bag}) for bag in bags if bag]
        self._words = torch.tensor([word for row in rows for word in row], dtype=torch.int64)
        self._lengths = torch.tensor([*map(len, rows)], dtype=torch.int64)

    def scores(self, word_scores: Tensor) -> Tensor:
        """A soft maximum, so that every word learns."""
        owners = torch.arange(len(self._lengths)).repeat_interleave(self._lengths)
        weights = word_scores.clamp(-30, 30).exp().index_select(0, self._words)
        return torch.zeros(len(self._lengths)).index_add(0, owners, weights).log()


def add_gate(model: Tagger, data: TrainingData, loss: float, seed: int) -> None:
    """Its threshold shuts out the share `loss` of the mentions in documents that it is not fitted on."""
    held_out = data.train[::_HELD_OUT_ONE_IN]
    documents = [its for number, its in enumerate(data.train) if number % _HELD_OUT_ONE_IN]
    # The terms that the corpus lacks must open a sentence too.
    documents += synthetic_texts(data, len(data.terms()), seed)
    sentences = [its for document in documents for its in _sentences(document)]
    numbers: dict[str, int] = {}
    mentions = _Bags((mention for _, its in sentences for mention in its), numbers)
    empty = _Bags((words for words, its in sentences if not its), numbers)
    gate = _fit(model, model.splitter.split([*numbers]), mentions, empty)

    best = [
        np.inf if len(words) <= SHORT_SENTENCE else gate.scores(model.splitter.split(words)).max()
        for document in held_out
        for words, its in _sentences(document)
        for _ in its
    ]
    threshold = min(np.quantile(best or [-np.inf], loss, method="lower"), 0)
    model.config.gate, model.gate = True, GateArrays(len(gate.subword_scores)).to(model.device)
    scores = gate._replace(word_scores=gate.word_scores - threshold)._asdict()
    model.gate.load_state_dict({name: torch.from_numpy(array) for name, array in scores.items()})


def _sentences(document: Document) -> Iterator[tuple[list[str], list[list[str]]]]:
    """The words of each, and those of each mention that begins in it."""
    words = segment(Words.of(document.text)).words
    spans = [words.touching(mention.start, mention.end) for mention in document.mentions]
    for start, stop in pairwise([*words.sentence_starts, len(words)]):
        yield words.forms[start:stop], [words.forms[s.start : s.stop] for s in spans if start <= s.start < stop]


def _fit(model: Tagger, words: Subwords, mentions: _Bags, empty: _Bags) -> SentenceGate:
    # Through the frozen vectors, a subword that no mention had learns from those that are like it.
    frozen = F.normalize(model.encoder.frozen.float().cpu(), dim=1)
    sizes = frozen.shape[1], len(frozen), WORD_BUCKETS, 1
    parameters = direction, own, hashed, bias = [torch.zeros(size, requires_grad=True) for size in sizes]
    ids, firsts, buckets = map(torch.tensor, (words.ids, words.firsts, word_buckets(words)))
    optimizer = torch.optim.Adam(parameters, 0.3)
    for _ in range(_STEPS):
        table = frozen @ direction + own + bias - 5
        scores = F.embedding_bag(ids, table[:, None], firsts)[:, 0] + hashed[buckets]
        loss = _MENTION_WEIGHT * F.softplus(-mentions.scores(scores)).sum() + F.softplus(empty.scores(scores)).sum()
        optimizer.zero_grad()
        (loss + _PENALTY * sum(its.square().sum() for its in (direction, own, hashed))).backward()
        optimizer.step()
    return SentenceGate(table.detach().numpy(), hashed.detach().numpy())
