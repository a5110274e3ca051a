"""An untrained compact encoder, with its tokenizer, its frozen vectors and its lexicon."""

import torch
from tokenizers import Tokenizer

from codifica.models.compact_encoder import CompactEncoder
from codifica.models.configuration import CompactEncoderConfig, WordEncoderConfig
from codifica.models.pretrained import load_encoder
from codifica.models.word_encoder import WordEncoder
from codifica.runtime.term_lexicon import TermLexicon
from codifica.runtime.word_inputs import spelling
from codifica.text.hashes import run_hashes
from codifica.text.subwords import SubwordSplitter
from codifica.text.words import Words
from codifica.training.corpus_vectors import corpus_vectors
from codifica.training.data import TrainingData
from codifica.training.recipe import Encoder
from codifica.training.synthetic import compounds
from codifica.training.vocabulary import CONTINUATION, borrowed_vectors, build_vocabulary, count_words, word_tokenizer
from codifica.training.wordings import repeated_wordings

#: The values of the frozen vectors are about a half, so this fills int8 and clips few.
_INT8_SCALE = 40


def build_compact_encoder(recipe: Encoder, data: TrainingData) -> tuple[CompactEncoder | WordEncoder, Tokenizer]:
    tokenizer, frozen = _vocabulary(recipe, data)
    sizes = recipe.model_dump(include={"trained_size", "hidden_size", "dropout"}) | {"frozen_size": frozen.shape[1]}
    if recipe.level == "subword":
        encoder = CompactEncoder(CompactEncoderConfig(vocab_size=len(frozen), **sizes))
        encoder.embeddings.frozen.copy_(frozen)
        return encoder, tokenizer

    reordered, first_continuation = word_tokenizer(tokenizer)
    lexicon = build_lexicon(SubwordSplitter(reordered, folded=True), first_continuation, data)
    config = WordEncoderConfig(
        vocab_size=reordered.get_vocab_size(),
        first_continuation=first_continuation,
        lexicon_entries=len(lexicon.hashes),
        members=recipe.members,
        **sizes | {"hidden_size": recipe.members * recipe.hidden_size},
    )
    words = WordEncoder(config)
    rows = [reordered.token_to_id(str(tokenizer.id_to_token(id))) for id in range(len(frozen))]
    words.frozen[rows] = (frozen * _INT8_SCALE).round().clamp(-127, 127).to(torch.int8)
    entries = (str(reordered.id_to_token(id)).removeprefix(CONTINUATION) for id in range(config.vocab_size))
    words.spellings = torch.tensor([*map(spelling, entries)])
    words.term_hashes, words.term_kinds = map(torch.from_numpy, lexicon)
    return words, reordered


def build_lexicon(splitter: SubwordSplitter, first_continuation: int, data: TrainingData) -> TermLexicon:
    wordings = (*dict(data.terms()), *compounds(data), *(repeated_wordings(data) if data.has_corpus_terms else ()))
    terms = (splitter.split(Words.of(term).forms) for term in wordings)
    return TermLexicon.of(run_hashes(term.ids, (term.ids < first_continuation).nonzero()[0]) for term in terms)


def _vocabulary(recipe: Encoder, data: TrainingData) -> tuple[Tokenizer, torch.Tensor]:
    source, source_tokenizer = load_encoder(recipe.vectors) if recipe.vectors else (None, None)
    texts = [document.text for document in (*data.train, *data.unlabelled)]
    counts = count_words([*texts, *(term for term, _ in (*data.synonyms(), *data.listed_terms()))])
    tokenizer, origins = build_vocabulary(counts, recipe.vocabulary_size, source_tokenizer)
    frozen = torch.zeros(len(origins), 0)
    if source is not None:
        frozen = borrowed_vectors(origins, source.get_input_embeddings().weight.detach(), recipe.frozen_size)
    if recipe.corpus_size:
        counted = corpus_vectors(texts, SubwordSplitter(tokenizer, folded=True), recipe.corpus_size)
        frozen = torch.cat([frozen, counted], 1)
    return tokenizer, frozen
