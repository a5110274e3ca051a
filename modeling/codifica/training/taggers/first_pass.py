"""Fitting the sentence gate, and distilling the convolutional tagger."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from string import ascii_lowercase

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from codifica.compact.arrays import Weights
from codifica.compact.first_pass import (
    DILATIONS,
    SHORT_SENTENCE,
    WORD_BUCKETS,
    Convolution,
    SentenceGate,
    spaced,
    teacher_checksum,
    word_buckets,
)
from codifica.compact.network import WordNetwork
from codifica.compact.wordings import frozen_vectors
from codifica.core.record import Document
from codifica.models.heads import ConvolutionArrays, GateArrays
from codifica.models.tagger import Tagger
from codifica.models.tensors import numpy_weights
from codifica.text.segmentation import segment
from codifica.text.subwords import Subwords
from codifica.text.windows import Batch, Window, cut_sentences
from codifica.text.words import Words, fold
from codifica.training.data import TrainingData
from codifica.training.synthetic import synthetic_texts

# MERGED Fitting the sentence gate: some word of each mention must score high, and every word of an empty sentence low.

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


# MERGED Distilling a word-level tagger into the convolutional tagger that goes before it.

_EPOCHS, _BATCH_SIZE, _LEARNING_RATE = 8, 64, 0.005
#: Without its trained vectors, a word must be judged as one that is new would be.
_WORD_DROPOUT, _DROPOUT = 0.3, 0.1
#: For each term of the terminology.
_SYNTHETIC_TEXTS = 1.5


def add_convolution(model: Tagger, data: TrainingData, size: int, seed: int) -> None:
    weights, generator = Weights(numpy_weights(model)), np.random.default_rng(seed)
    teacher = WordNetwork(vars(model.config), weights, model.layout)
    gate = SentenceGate.of(model.encoder.config.vocab_size, weights.under("gate")) if model.gate else None
    texts = [its.text for its in (*data.train, *data.unlabelled[: len(data.train)])]
    lines = synthetic_texts(data, round(_SYNTHETIC_TEXTS * len(data.terms())), seed)
    texts += [text for line in lines for text in (line.text, _misspelt(line, generator))]
    windows = [window for text in texts for window in _windows(model, text, gate)]
    groups = np.array_split(generator.permutation(len(windows)), 1 + len(windows) // _BATCH_SIZE)
    batches = [Batch.of([windows[number] for number in group]) for group in groups]
    targets = [torch.from_numpy(teacher.probabilities(*teacher.inputs(batch))) for batch in batches]

    torch.manual_seed(seed)
    arrays = ConvolutionArrays(model.config.encoder, size, sum(model.layout.heads.values()))
    student = Convolution(
        **{name: (0.05 * torch.randn_like(its)).requires_grad_() for name, its in arrays.named_buffers()}
    )
    optimizer = torch.optim.AdamW(student, _LEARNING_RATE, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, _EPOCHS * len(batches))
    for number in np.concatenate([generator.permutation(len(batches)) for _ in range(_EPOCHS)]):
        heads = _logits(student, teacher, batches[number]).split([*model.layout.heads.values()], 1)
        loss = -(torch.cat([head.log_softmax(1) for head in heads], 1) * targets[number]).sum(1).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    arrays.load_state_dict(student._asdict())
    model.config.convolution_teacher = teacher_checksum(weights)
    model.config.convolution, model.convolution = size, arrays.to(model.device)


def _misspelt(line: Document, generator: np.random.Generator) -> str:
    """With a letter of a mention changed, which shows what the LSTMs make of a word that is new to them."""
    if not line.mentions:
        return ""
    place = generator.integers(line.mentions[0].start, line.mentions[0].end)
    return line.text[:place] + generator.choice(["", *ascii_lowercase]) + line.text[place + 1 :]


def _windows(model: Tagger, text: str, gate: SentenceGate | None) -> Iterator[Window]:
    if words := segment(Words.of(text)).words:
        subwords, sizes = model.splitter.split(words.forms), (model.config.window, model.config.context)
        is_read = gate and gate.is_open(subwords, words.sentence_starts)
        yield from cut_sentences(subwords, words.sentence_starts, *sizes, [], [], is_read)


def _logits(student: Convolution, teacher: WordNetwork, batch: Batch) -> Tensor:
    words = teacher.inputs(batch)[0]
    entries, buckets, features = map(torch.from_numpy, (words.in_order, words.buckets, words.lexicon_features))
    frozen = F.dropout(torch.from_numpy(frozen_vectors(teacher.frozen, words)), _DROPOUT) @ student.frozen
    trained = F.embedding_bag(buckets, student.trained, mode="sum") * (torch.rand(len(buckets), 1) > _WORD_DROPOUT)
    vectors = F.dropout(F.embedding(entries, frozen + trained + F.embedding(features, student.lexicon)), _DROPOUT)
    positions, length = spaced(words.lengths)
    rows = torch.from_numpy(positions)
    states = torch.zeros(length, vectors.shape[1]).index_copy(0, rows, vectors)
    return student.logits(states, torch.zeros(length, 1, dtype=torch.bool).index_fill(0, rows, True))[
        rows - sum(DILATIONS)
    ]
