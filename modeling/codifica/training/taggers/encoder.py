"""Building an untrained compact encoder: its vocabulary, its frozen vectors and its lexicon.

Vocabulary entries have no capitals or accents, so the encoder reads a note the same with or without them.
"""

import string
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import torch
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers
from torch import Tensor
from torch.nn import functional as F

from codifica.compact.word_inputs import TermLexicon, spelling
from codifica.hub.encoders import load_encoder
from codifica.models.configuration import CompactEncoderConfig, WordEncoderConfig
from codifica.models.layers import CompactEncoder, WordEncoder
from codifica.text.subwords import SubwordSplitter
from codifica.text.wordings import run_hashes
from codifica.text.words import Words, clean, fold, wording
from codifica.training.data import TrainingData
from codifica.training.recipe import Encoder
from codifica.training.synthetic import compounds

_UNKNOWN, _PADDING, _CONTINUATION = "[UNK]", "[PAD]", "##"
#: Without a pretrained tokenizer to follow, words are cut into pieces of this many letters.
_PLAIN_PIECE_LENGTH = 4
#: A word must be this common to be an entry of its own, which keeps rare names out of a checkpoint.
_WHOLE_WORD_COUNT = 5
#: Each group of distances is a separate set of contexts, so the vectors know word order as well as topic.
_NEIGHBOURS = ((-1,), (1,), (-2, -3), (2, 3))
_CONTEXT_SMOOTHING = 0.75
#: The values of the frozen vectors are about a half, so this fills int8 and clips few.
_INT8_SCALE = 40

#: For each vocabulary entry, how often each subword of the pretrained model stands behind it.
_Origins = dict[str, Counter[int]]


def build_compact_encoder(settings: Encoder, data: TrainingData) -> tuple[CompactEncoder | WordEncoder, Tokenizer]:
    """Return an untrained encoder at the subword or the word level, and its tokenizer."""
    source, source_tokenizer = load_encoder(settings.vectors) if settings.vectors else (None, None)
    texts = [document.text for document in (*data.train, *data.unlabelled, *data.examples.sentences)]
    terms = [term for term, _ in (*data.synonyms(), *data.listed_terms())]
    counts = Counter(word for text in texts + terms for word in Words.from_text(text).forms)
    tokenizer, origins = _build_vocabulary(counts, settings.vocabulary_size, source_tokenizer)
    frozen = torch.zeros(len(origins), 0)
    if source is not None:
        frozen = _borrowed_vectors(origins, source.get_input_embeddings().weight.detach(), settings.frozen_size)
    if settings.corpus_size:
        frozen = torch.cat([frozen, _corpus_vectors(texts, tokenizer, settings.corpus_size)], 1)
    sizes = settings.model_dump(include={"trained_size", "hidden_size", "dropout"}) | {"frozen_size": frozen.shape[1]}
    if settings.level == "subword":
        subword_encoder = CompactEncoder(CompactEncoderConfig(vocab_size=len(frozen), **sizes))
        subword_encoder.embeddings.frozen.copy_(frozen)
        return subword_encoder, tokenizer

    # The continuations go last, so that an id alone says whether it begins a word.
    entries = [_PADDING, *sorted(origins, key=lambda entry: entry.startswith(_CONTINUATION))]
    tokenizer, first_continuation = _folding_tokenizer(entries), sum(not e.startswith(_CONTINUATION) for e in entries)
    lexicon = build_lexicon(SubwordSplitter(tokenizer, folded=True), first_continuation, data)
    sizes |= {"members": settings.members, "hidden_size": settings.members * settings.hidden_size}
    sizes |= {"first_continuation": first_continuation, "lexicon_entries": len(lexicon.hashes)}
    encoder = WordEncoder(WordEncoderConfig(vocab_size=len(entries), **sizes))
    rows = [tokenizer.token_to_id(entry) for entry in origins]
    encoder.frozen[rows] = (frozen * _INT8_SCALE).round().clamp(-127, 127).to(torch.int8)
    encoder.spellings = torch.tensor([spelling(entry.removeprefix(_CONTINUATION)) for entry in entries])
    encoder.term_hashes, encoder.term_kinds = map(torch.from_numpy, lexicon)
    return encoder, tokenizer


def build_lexicon(splitter: SubwordSplitter, first_continuation: int, data: TrainingData) -> TermLexicon:
    """Hash the known terms, from which a word-level encoder takes each word's lexicon features."""
    wordings = [*dict(data.terms()), *compounds(data)]
    if data.has_corpus_terms:
        # A wording that only one document has would give away the very mention that is learned.
        counts = Counter(plain for document in data.train for plain in {wording(m.text) for m in document.mentions})
        wordings += sorted(plain for plain, count in counts.items() if count > 1 and plain)
    terms = (splitter.split(Words.from_text(term).forms) for term in wordings)
    return TermLexicon.from_terms(run_hashes(term.ids, (term.ids < first_continuation).nonzero()[0]) for term in terms)


def _build_vocabulary(counts: Mapping[str, int], size: int, source: Tokenizer | None) -> tuple[Tokenizer, _Origins]:
    """Return a WordPiece tokenizer of characters and the commonest subwords and words, with its entries' origins."""
    origins: _Origins = defaultdict(Counter)
    worth: Counter[str] = Counter()
    word_counts: Counter[str] = Counter()
    for word, count in counts.items():
        pieces = list(_pieces(clean(word), source))
        for entry, origin in pieces:
            # A subword also serves words that were never seen, so it is worth more than a word as common.
            worth[entry] += 6 * count
            origins[entry][origin] += count
        if len(pieces) > 1 and word.isalpha():
            word_counts[fold(word)] += count
            for _, origin in pieces:
                origins[fold(word)][origin] += count
    worth.update({word: count for word, count in word_counts.items() if count >= _WHOLE_WORD_COUNT})
    alphanumeric = string.ascii_lowercase + string.digits
    fixed = [_UNKNOWN, *alphanumeric, *string.punctuation, *(_CONTINUATION + letter for letter in alphanumeric)]
    entries = list(dict.fromkeys([*fixed, *sorted(worth, key=lambda entry: (-worth[entry], entry))]))
    ids = {entry: index for index, entry in enumerate(entries[: max(size, len(fixed))])}
    tokenizer = Tokenizer(models.WordPiece(ids, unk_token=_UNKNOWN))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return tokenizer, {entry: origins[entry] for entry in ids}


def _pieces(word: str, source: Tokenizer | None) -> Iterator[tuple[str, int]]:
    """Cut a word as the pretrained tokenizer does, and yield each piece's entry with that tokenizer's id for it."""
    if source is None:
        cuts = [(start, start + _PLAIN_PIECE_LENGTH, 0) for start in range(0, len(word), _PLAIN_PIECE_LENGTH)]
    else:
        encoding = source.encode(f" {word}", add_special_tokens=False)
        offsets = zip(encoding.offsets, encoding.ids, strict=True)
        cuts = [(max(start - 1, 0), end - 1, origin) for (start, end), origin in offsets]
    for start, end, origin in cuts:
        if piece := fold(word[start:end]).strip():
            yield _CONTINUATION + piece if start else piece, origin


def _folding_tokenizer(entries: Iterable[str]) -> Tokenizer:
    """Return a WordPiece tokenizer that folds raw text and splits it into words by itself."""
    tokenizer = Tokenizer(models.WordPiece({entry: id for id, entry in enumerate(entries)}, unk_token=_UNKNOWN))
    folding = [normalizers.NFKD(), normalizers.Replace(Regex(r"[\p{Mn}\p{Cf}]"), ""), normalizers.Lowercase()]
    tokenizer.normalizer = normalizers.Sequence(folding)
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(r"\p{L}+|\d+|\S"), "removed", invert=True)
    tokenizer.decoder = decoders.WordPiece()
    return tokenizer


def _borrowed_vectors(origins: _Origins, embeddings: Tensor, size: int) -> Tensor:
    """Return each entry's mean pretrained embedding, cut to `size` principal components."""
    ids = torch.tensor([origin for counts in origins.values() for origin in counts])
    weights = torch.tensor([count / counts.total() for counts in origins.values() for count in counts.values()])
    starts = torch.tensor([0, *map(len, origins.values())]).cumsum(0)[:-1]
    vectors = F.embedding_bag(ids, embeddings, starts, mode="sum", per_sample_weights=weights)
    vectors = F.normalize(vectors - vectors.mean(0), dim=1)
    components = torch.linalg.eigh(vectors.T @ vectors).eigenvectors.flip(1)[:, :size]
    return _scaled_for_input(vectors @ components)


def _corpus_vectors(texts: Iterable[str], tokenizer: Tokenizer, size: int) -> Tensor:
    """Return each entry's vector from co-occurrence counts in the texts, by an SVD of the positive PMI matrix."""
    entries, splitter = tokenizer.get_vocab_size(), SubwordSplitter(tokenizer, folded=True)
    ids = np.concatenate([splitter.split(Words.from_text(text).forms).ids for text in texts])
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
    return _scaled_for_input((left * strengths.sqrt())[:, 1 : size + 1])


def _scaled_for_input(vectors: Tensor) -> Tensor:
    """Scale the rows to one length, at which each value is about a half."""
    return F.normalize(vectors, dim=1) * vectors.shape[1] ** 0.5 / 2
