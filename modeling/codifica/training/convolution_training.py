"""Distilling a word-level tagger into the convolutional tagger that goes before it."""

from collections.abc import Iterator
from string import ascii_lowercase

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from codifica.core.record import Document
from codifica.models.stored_arrays import ConvolutionArrays
from codifica.models.tagger import Tagger
from codifica.models.tensors import numpy_weights
from codifica.runtime.convolution import DILATIONS, Convolution, spaced, teacher_checksum
from codifica.runtime.gate import SentenceGate
from codifica.runtime.weights import Weights
from codifica.runtime.word_inputs import frozen_vectors
from codifica.runtime.word_network import WordNetwork
from codifica.text.segmentation import segment
from codifica.text.windows import Batch, Window, cut_sentences
from codifica.text.words import Words
from codifica.training.data import TrainingData
from codifica.training.synthetic import synthetic_texts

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
