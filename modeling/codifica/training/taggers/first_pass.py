"""Training the two quick passes that spare a word-level tagger work: the sentence gate and the convolutional tagger."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from string import ascii_lowercase

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from codifica.compact import first_pass
from codifica.compact.arrays import Weights
from codifica.compact.first_pass import Convolution, SentenceGate
from codifica.compact.network import WordNetwork
from codifica.core.record import Document
from codifica.models.layers import Arrays
from codifica.models.tagger import Tagger
from codifica.models.tensors import numpy_weights
from codifica.text.subwords import Subwords
from codifica.text.windows import Batch, Window, cut_sentences
from codifica.text.words import fold
from codifica.training.data import TrainingData
from codifica.training.dataset import segmented_words
from codifica.training.synthetic import synthetic_texts

#: One document in this many is kept out of the gate's fitting, to set its threshold.
_HELD_OUT_ONE_IN = 4
_GATE_STEPS, _GATE_MENTION_WEIGHT, _GATE_PENALTY = 150, 10, 0.3
_CONVOLUTION_EPOCHS, _CONVOLUTION_BATCH_SIZE, _CONVOLUTION_RATE = 8, 64, 0.005
#: Word dropout hides a word's trained vectors, so that the convolution learns to judge words that are new to it.
_WORD_DROPOUT, _DROPOUT = 0.3, 0.1
_SYNTHETIC_TEXTS_PER_TERM = 1.5


class _Bags:
    """Sets of words, each of which scores as its best word. Each new word is numbered in `vocabulary`."""

    def __init__(self, bags: Iterable[list[str]], vocabulary: dict[str, int]) -> None:
        rows = [sorted({vocabulary.setdefault(fold(word), len(vocabulary)) for word in bag}) for bag in bags if bag]
        self._words = torch.tensor([word for row in rows for word in row], dtype=torch.int64)
        self._lengths = torch.tensor([*map(len, rows)], dtype=torch.int64)

    def scores(self, word_scores: Tensor) -> Tensor:
        """Return a soft maximum of each bag's word scores, so that every word learns."""
        owners = torch.arange(len(self._lengths)).repeat_interleave(self._lengths)
        weights = word_scores.clamp(-30, 30).exp().index_select(0, self._words)
        return torch.zeros(len(self._lengths)).index_add(0, owners, weights).log()


def add_gate(model: Tagger, data: TrainingData, lost_share: float, seed: int) -> None:
    """Fit the model's sentence gate, with a threshold that shuts out `lost_share` of the mentions in unseen notes."""
    documents = [document for number, document in enumerate(data.train) if number % _HELD_OUT_ONE_IN]
    # The terms that the corpus lacks must open a sentence too.
    sentences = list(_sentences(documents + synthetic_texts(data, len(data.terms()), seed)))
    vocabulary: dict[str, int] = {}
    mention_bags = _Bags((mention for _, mentions in sentences for mention in mentions), vocabulary)
    empty_bags = _Bags((words for words, mentions in sentences if not mentions), vocabulary)
    gate = _fit_gate(model, model.splitter.split([*vocabulary]), mention_bags, empty_bags)
    mention_scores = [
        np.inf if len(words) <= first_pass.SHORT_SENTENCE else gate.scores(model.splitter.split(words)).max()
        for words, mentions in _sentences(data.train[::_HELD_OUT_ONE_IN])
        for _ in mentions
    ]
    threshold = min(np.quantile(mention_scores or [-np.inf], lost_share, method="lower"), 0)
    gate = gate._replace(word_scores=(gate.word_scores - threshold).astype(np.float32))
    model.config.gate, model.gate = True, Arrays(gate._asdict()).to(model.device)


def _sentences(documents: Iterable[Document]) -> Iterator[tuple[list[str], list[list[str]]]]:
    """Yield the words of each sentence, with the words of each mention that begins in that sentence."""
    for document in documents:
        words = segmented_words(document.text)
        spans = [words.touching(mention.start, mention.end) for mention in document.mentions]
        for start, stop in pairwise([*words.sentence_starts, len(words)]):
            yield words.forms[start:stop], [words.forms[s.start : s.stop] for s in spans if start <= s.start < stop]


def _fit_gate(model: Tagger, words: Subwords, mentions: _Bags, empty: _Bags) -> SentenceGate:
    """Return a gate in which some word of each mention scores high, and every word of an empty sentence low."""
    # Through the frozen vectors, a subword that no mention had learns from those that are like it.
    frozen = F.normalize(model.encoder.frozen.float().cpu(), dim=1)
    sizes = frozen.shape[1], len(frozen), first_pass.WORD_BUCKETS, 1
    direction, by_subword, by_word, bias = (torch.zeros(size, requires_grad=True) for size in sizes)
    ids, firsts, buckets = map(torch.tensor, (words.ids, words.firsts, first_pass.word_buckets(words)))
    optimizer = torch.optim.Adam([direction, by_subword, by_word, bias], 0.3)
    for _ in range(_GATE_STEPS):
        table = frozen @ direction + by_subword + bias - 5
        scores = F.embedding_bag(ids, table[:, None], firsts)[:, 0] + by_word[buckets]
        missed, opened = F.softplus(-mentions.scores(scores)).sum(), F.softplus(empty.scores(scores)).sum()
        squares = sum(weights.square().sum() for weights in (direction, by_subword, by_word))
        optimizer.zero_grad()
        (_GATE_MENTION_WEIGHT * missed + opened + _GATE_PENALTY * squares).backward()
        optimizer.step()
    return SentenceGate(table.detach().numpy(), by_word.detach().numpy())


def add_convolution(model: Tagger, data: TrainingData, size: int, seed: int) -> None:
    """Distil the model's LSTMs into the convolutional tagger that goes before them."""
    weights, generator = Weights(numpy_weights(model)), np.random.default_rng(seed)
    teacher = WordNetwork(vars(model.config), weights, model.layout)
    gate = SentenceGate(**numpy_weights(model.gate)) if model.gate else None
    texts = [document.text for document in (*data.train, *data.unlabelled[: len(data.train)])]
    for line in synthetic_texts(data, round(_SYNTHETIC_TEXTS_PER_TERM * len(data.terms())), seed):
        texts += [line.text, _misspelt(line, generator)] if line.mentions else [line.text]
    windows = [window for text in texts for window in _open_windows(model, text, gate)]
    groups = np.array_split(generator.permutation(len(windows)), 1 + len(windows) // _CONVOLUTION_BATCH_SIZE)
    batches = [Batch.from_windows([windows[number] for number in group]) for group in groups]
    targets = [torch.from_numpy(teacher.probabilities(*teacher.inputs(batch))) for batch in batches]

    torch.manual_seed(seed)
    shapes = first_pass.convolution_shapes(model.config.encoder, size, sum(model.layout.heads.values()))
    student = Convolution(**{name: (0.05 * torch.randn(shape)).requires_grad_() for name, shape in shapes.items()})
    optimizer = torch.optim.AdamW(student, _CONVOLUTION_RATE, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, _CONVOLUTION_EPOCHS * len(batches))
    for number in np.concatenate([generator.permutation(len(batches)) for _ in range(_CONVOLUTION_EPOCHS)]):
        heads = _student_logits(student, teacher, batches[number]).split([*model.layout.heads.values()], 1)
        loss = -(torch.cat([head.log_softmax(1) for head in heads], 1) * targets[number]).sum(1).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    model.config.convolution_teacher = first_pass.teacher_checksum(weights)
    model.config.convolution, model.convolution = size, Arrays(student._asdict()).to(model.device)


def _misspelt(line: Document, generator: np.random.Generator) -> str:
    """Change a letter of the line's first mention, to show what the LSTMs make of a word that is new to them."""
    place = generator.integers(line.mentions[0].start, line.mentions[0].end)
    return line.text[:place] + generator.choice(["", *ascii_lowercase]) + line.text[place + 1 :]


def _open_windows(model: Tagger, text: str, gate: SentenceGate | None) -> Iterator[Window]:
    """Yield the windows of the sentences that the gate lets through."""
    if words := segmented_words(text):
        subwords, sizes = model.splitter.split(words.forms), (model.config.window, model.config.context)
        is_read = gate and gate.is_open(subwords, words.sentence_starts)
        yield from cut_sentences(subwords, words.sentence_starts, *sizes, [], [], is_read)


def _student_logits(student: Convolution, teacher: WordNetwork, batch: Batch) -> Tensor:
    """Run the convolution with dropout and gradients, on the teacher's inputs for a batch."""
    words = teacher.inputs(batch)[0]
    entries, buckets, features = map(torch.from_numpy, (words.in_order, words.buckets, words.lexicon_features))
    frozen = F.dropout(torch.from_numpy(words.frozen_vectors(teacher.frozen)), _DROPOUT) @ student.frozen
    trained = F.embedding_bag(buckets, student.trained, mode="sum") * (torch.rand(len(buckets), 1) > _WORD_DROPOUT)
    vectors = F.dropout(F.embedding(entries, frozen + trained + F.embedding(features, student.lexicon)), _DROPOUT)
    positions, length = first_pass.spaced(words.lengths)
    rows = torch.from_numpy(positions)
    states = torch.zeros(length, vectors.shape[1]).index_copy(0, rows, vectors)
    is_word = torch.zeros(length, 1, dtype=torch.bool).index_fill(0, rows, True)
    return student.logits(states, is_word)[rows - sum(first_pass.DILATIONS)]
