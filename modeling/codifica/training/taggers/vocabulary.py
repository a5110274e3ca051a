"""The compact encoder's vocabulary and its frozen vectors, from a pretrained encoder or from the user's own texts."""

import string
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import torch
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers
from torch import Tensor

from codifica.text.subwords import SubwordSplitter
from codifica.text.words import Words, clean, fold

# MERGED The compact encoder's vocabulary, and the vectors that it borrows from a pretrained model.
# MERGED Entries have no capitals or accents, so the encoder reads a note the same with or without them.

_UNKNOWN, _PADDING = "[UNK]", "[PAD]"
CONTINUATION = "##"
_PLAIN_PIECE_LENGTH = 4
#: A word must be this common to be an entry of its own, which keeps rare names out of a checkpoint.
_WHOLE_WORD_COUNT = 5

#: For each entry, how often each of the source model's subwords stands behind it.
Origins = dict[str, Counter[int]]


def count_words(texts: Iterable[str]) -> Counter[str]:
    return Counter(word for text in texts for word in Words.of(text).forms)


def build_vocabulary(counts: Mapping[str, int], size: int, source: Tokenizer | None) -> tuple[Tokenizer, Origins]:
    """Characters, then the commonest of the source's subwords and of whole words, as a WordPiece tokenizer."""
    origins: Origins = defaultdict(Counter)
    piece_counts: Counter[str] = Counter()
    word_counts: Counter[str] = Counter()
    for word, count in counts.items():
        pieces = list(_pieces(clean(word), source))
        for entry, origin in pieces:
            piece_counts[entry] += count
            origins[entry][origin] += count
        if len(pieces) > 1 and word.isalpha():
            word_counts[fold(word)] += count
            for _, origin in pieces:
                origins[fold(word)][origin] += count
    # A subword also serves words that were never seen, so it is worth more than a word as common.
    worth = Counter({entry: 6 * count for entry, count in piece_counts.items()})
    worth.update({word: count for word, count in word_counts.items() if count >= _WHOLE_WORD_COUNT})
    alphanumeric = string.ascii_lowercase + string.digits
    fixed = [_UNKNOWN, *alphanumeric, *string.punctuation, *(CONTINUATION + letter for letter in alphanumeric)]
    entries = list(dict.fromkeys([*fixed, *sorted(worth, key=lambda entry: (-worth[entry], entry))]))
    ids = {entry: index for index, entry in enumerate(entries[: max(size, len(fixed))])}
    tokenizer = Tokenizer(models.WordPiece(ids, unk_token=_UNKNOWN))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return tokenizer, {entry: origins[entry] for entry in ids}


def word_tokenizer(tokenizer: Tokenizer) -> tuple[Tokenizer, int]:
    """The same entries with the continuations last, and the first of those. It folds and splits raw text itself."""
    ids = tokenizer.get_vocab()
    entries = [_PADDING, *sorted(ids, key=lambda entry: (entry.startswith(CONTINUATION), ids[entry]))]
    reordered = Tokenizer(models.WordPiece({entry: id for id, entry in enumerate(entries)}, unk_token=_UNKNOWN))
    folding = [normalizers.NFKD(), normalizers.Replace(Regex(r"[\p{Mn}\p{Cf}]"), ""), normalizers.Lowercase()]
    reordered.normalizer = normalizers.Sequence(folding)
    reordered.pre_tokenizer = pre_tokenizers.Split(Regex(r"\p{L}+|\d+|\S"), "removed", invert=True)
    reordered.decoder = decoders.WordPiece()
    return reordered, sum(not entry.startswith(CONTINUATION) for entry in entries)


def _pieces(word: str, source: Tokenizer | None) -> Iterator[tuple[str, int]]:
    """A word's entries, each with the source's id for it."""
    if source is None:
        cuts = [(start, start + _PLAIN_PIECE_LENGTH, 0) for start in range(0, len(word), _PLAIN_PIECE_LENGTH)]
    else:
        encoding = source.encode(f" {word}", add_special_tokens=False)
        offsets = zip(encoding.offsets, encoding.ids, strict=True)
        cuts = [(max(start - 1, 0), end - 1, origin) for (start, end), origin in offsets]
    for start, end, origin in cuts:
        if piece := fold(word[start:end]).strip():
            yield CONTINUATION + piece if start else piece, origin


def borrowed_vectors(origins: Origins, embeddings: Tensor, size: int) -> Tensor:
    """Each entry's mean source vector, cut to its `size` principal components."""
    ids = torch.tensor([origin for counts in origins.values() for origin in counts])
    weights = torch.tensor([count / counts.total() for counts in origins.values() for count in counts.values()])
    starts = torch.tensor([0, *map(len, origins.values())]).cumsum(0)[:-1]
    vectors = torch.nn.functional.embedding_bag(ids, embeddings, starts, mode="sum", per_sample_weights=weights)
    vectors = torch.nn.functional.normalize(vectors - vectors.mean(0), dim=1)
    components = torch.linalg.eigh(vectors.T @ vectors).eigenvectors.flip(1)[:, :size]
    return scaled_for_input(vectors @ components)


def scaled_for_input(vectors: Tensor) -> Tensor:
    """Rows of one length, at which each value is about a half."""
    return torch.nn.functional.normalize(vectors, dim=1) * vectors.shape[1] ** 0.5 / 2


# MERGED Subword vectors from co-occurrence counts in the user's own texts: an SVD of the positive PMI matrix.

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
