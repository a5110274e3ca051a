"""Subword vectors from co-occurrence counts in the user's own texts: an SVD of the positive PMI matrix."""

from collections.abc import Iterable

import numpy as np
import torch

from codifica.text.subwords import SubwordSplitter
from codifica.text.words import Words
from codifica.training.vocabulary import scaled_for_input

#: Each group of distances is a separate set of contexts, so the vectors know word order as well as topic.
_NEIGHBOURS = ((-1,), (1,), (-2, -3), (2, 3))
_CONTEXT_SMOOTHING = 0.75


def corpus_vectors(texts: Iterable[str], splitter: SubwordSplitter, size: int) -> torch.Tensor:
    entries = splitter.tokenizer.get_vocab_size()
    ids = np.concatenate([splitter.split(Words.of(text).forms).ids for text in texts])
    blocks = []
    for block, distances in enumerate(_NEIGHBOURS):
        pairs = np.concatenate([ids * entries + np.roll(ids, -distance) for distance in distances])
        pairs, counts = np.unique(pairs, return_counts=True)
        rows, columns = np.divmod(pairs, entries)
        contexts = np.bincount(columns, counts) ** _CONTEXT_SMOOTHING
        information = np.log(counts / np.bincount(rows, counts)[rows] / (contexts / contexts.sum())[columns])
        # A pair that was seen once says little, however surprising it is.
        weights = information * counts / (counts + 1)
        blocks.append(np.stack([rows, columns + block * entries, weights])[:, weights > 0])
    table = torch.from_numpy(np.concatenate(blocks, 1))
    shape = (entries, len(_NEIGHBOURS) * entries)
    matrix = torch.sparse_coo_tensor(table[:2].long(), table[2].float(), shape, check_invariants=False).coalesce()
    left, strengths, _ = torch.svd_lowrank(matrix, q=min(size + 16, entries), niter=3)
    # The first component is mostly frequency.
    return scaled_for_input((left * strengths.sqrt())[:, 1 : size + 1])
