"""Training the linker that a recipe names, on the gold mentions and the terminology."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from tokenizers import Tokenizer, models
from transformers import BertConfig, EncoderDecoderConfig, Trainer, set_seed

from codifica.compact.linker import known_term_keys, stem
from codifica.compact.term_features import content_stems, context_features, term_features
from codifica.core.errors import CodificaError
from codifica.core.record import Document
from codifica.core.task import SEVERAL_CODES
from codifica.hub.encoders import build_semantic_linker
from codifica.models import seq2seq_linker as seq2seq
from codifica.models.base import CodificaModel
from codifica.models.configuration import NgramLinkerConfig, Seq2SeqLinkerConfig
from codifica.models.ngram_linker import NgramLinker
from codifica.models.seq2seq_linker import Seq2SeqLinker
from codifica.models.tensors import choose_device
from codifica.pipeline.tags import IGNORED
from codifica.text.windows import pad
from codifica.text.words import wording
from codifica.training.data import TrainingData
from codifica.training.dataset import segmented_words
from codifica.training.fitting import copy_shared_rows, fit
from codifica.training.made_up_terms import misspelt, with_synonyms_swapped
from codifica.training.recipe import NgramSettings, Recipe, SemanticSettings, Seq2SeqSettings
from codifica.training.synthetic import synthetic_terms, with_variant

#: An annotation is one vote. So it takes two to overrule the terminology, and one to overrule the word list.
_OFFICIAL_VOTES, _LISTED_VOTES = 1.5, 0.9
_MENTION_REPEATS = 3
#: The weight of a mention in a model-written sentence. An annotated one weighs `_MENTION_REPEATS` or more.
_WRITTEN_WEIGHT = 2
#: The fields of a linker's config that a base decides, since its weights were learned with them.
_SHAPE_FIELDS = ("buckets", "hidden_size", "context_words", "stems", "layer_size", "bare_terms")
_NO_CONTEXT = np.zeros(0, np.int64)
_Contexts = Sequence[np.ndarray]


def train_linker(recipe: Recipe, data: TrainingData, checkpoints: Path) -> CodificaModel:
    """Train or build the kind of linker that the recipe's `linker` section names."""
    set_seed(recipe.seed)
    settings = recipe.linker
    if settings is None:
        raise CodificaError("the recipe has no `linker` section")
    if isinstance(settings, SemanticSettings):
        return build_semantic_linker(
            settings.encoder, settings.separate, data.task, data.terminology, recipe.name, choose_device()
        )
    if not data.coded_mentions() and not data.synonyms() and not data.base:
        raise CodificaError("a linker needs coded mentions or a terminology with descriptions")
    if isinstance(settings, NgramSettings):
        return _train_ngram(settings, data, checkpoints / "linker", recipe.name, recipe.seed)
    return _train_seq2seq(settings, data, checkpoints / "linker", recipe.name, recipe.seed)


class _NgramExample(NamedTuple):
    features: np.ndarray
    labels: list[int] | None
    weight: float
    #: The features of each context that the wording was annotated in.
    contexts: _Contexts


def _ngram_examples(
    linker: NgramLinker, settings: NgramSettings, data: TrainingData, base: NgramLinker | None, seed: int
) -> list[_NgramExample]:
    """Return all that a linker learns from: mentions, known terms, and terms that are made up from those."""
    config, generator, valid = vars(linker.config), random.Random(seed), set(linker.task.codes)

    def example(term: str, code: str, weight: float, is_bare: bool = False, contexts: _Contexts = ()) -> _NgramExample:
        features = term_features(wording(term), config, is_bare)
        return _NgramExample(features, linker.axes.encode(code), weight, contexts)

    # The square root keeps the commonest wordings from drowning the rare ones.
    annotated = _mention_contexts(data.train, linker).items()
    examples = [example(*pair, len(seen) ** 0.5, contexts=seen) for pair, seen in annotated] * _MENTION_REPEATS
    written = _mention_contexts(data.examples.sentences, linker).items()
    examples += [example(*pair, _WRITTEN_WEIGHT, contexts=seen) for pair, seen in written if pair[1] in valid]
    terms = data.synonyms()
    if data.wordlist.term_files:
        terms = list(dict.fromkeys(terms + data.terms()))
    if base is not None:
        # The base has learned the terminology. Learning it again would outweigh the mentions that the base knew.
        known = set(base.task.codes)
        terms = [(term, code) for term, code in terms if code not in known]
    weight, listed = settings.terminology_weight, data.listed_terms()
    swapped = with_synonyms_swapped(terms, settings.swaps, generator)
    examples += [example(term, code, weight / 2) for term, code in swapped]
    slips = misspelt(listed, settings.misspellings, generator)
    if not linker.config.bare_terms:
        others = terms + synthetic_terms(data, settings.synthetic, seed) + slips
        return examples + [example(term, code, weight) for term, code in others]

    if base is not None:
        # A user's own mentions and codes hold for bare terms too.
        examples += [example(*pair, _MENTION_REPEATS, True) for pair, _ in annotated]
    # The examples alone decide a bare term that they have. Any other term is learned as bare half of the time.
    own_stems, own = {tuple(content_stems(wording(term))) for term, _ in data.examples.terms}, set(data.examples.terms)
    for term, code in terms:
        is_bare = tuple(content_stems(wording(term))) not in own_stems and generator.random() < 0.5
        examples.append(example(term, code, 1, True) if (term, code) in own else example(term, code, weight, is_bare))
    answers = misspelt(data.examples.terms, settings.misspellings, generator)
    for term, code in generator.choices(data.examples.terms, k=settings.synthetic) if own else ():
        answers.append(with_variant(term, code, data.examples.wordlist, generator))
    return examples + [example(term, code, weight, True) for term, code in answers if code in valid]


def _train_ngram(settings: NgramSettings, data: TrainingData, folder: Path, name: str, seed: int) -> NgramLinker:
    base, data = None, data.with_example_terms()
    if data.base and data.base.task.scheme is data.task.scheme and isinstance(data.base.linker, NgramLinker):
        base = data.base.linker
    linker = _new_ngram_linker(settings, data, base, name)
    examples = _ngram_examples(linker, settings, data, base, seed)

    def collate(batch: Sequence[_NgramExample]) -> dict[str, torch.Tensor]:
        features, labels, weights, contexts = zip(*batch, strict=True)
        tensors = {**NgramLinker.stack(features), "labels": torch.tensor(labels), "weights": torch.tensor(weights)}
        if linker.reads_context:
            # Half of the mentions come without their context, so that a term alone gets its codes too.
            draws = zip(contexts, (2 * torch.rand(len(batch))).tolist(), strict=True)
            chosen = [seen[int(draw * len(seen))] if seen and draw < 1 else _NO_CONTEXT for seen, draw in draws]
            tensors |= {f"context_{key}": values for key, values in NgramLinker.stack(chosen).items()}
        return tensors

    if examples:
        fit(linker, settings.training, folder, seed, train_dataset=examples, data_collator=collate)
    return linker


@torch.no_grad()
def _new_ngram_linker(settings: NgramSettings, data: TrainingData, base: NgramLinker | None, name: str) -> NgramLinker:
    """Build an n-gram linker that has yet to learn the data. A base gives it its sizes, its rules and its weights."""
    fields: dict[str, Any] = settings.model_dump(include={*_SHAPE_FIELDS, "dropout"})
    scheme, table = data.task.scheme, []
    fields["bare_terms"] &= settings.stems
    if base is not None:
        fields |= {key: getattr(base.config, key) for key in (*_SHAPE_FIELDS, "cues")}
    inherited, annotated = (base and base.config.label_roots) or {}, data.roots_by_label()
    roots = {label: sorted({*inherited.get(label, ()), *annotated.get(label, ())}) for label in inherited | annotated}
    if inherited or (settings.by_label and len(roots) > 1):
        fields["label_roots"] = roots
    if settings.rules or (base is not None and base.config.known_terms):
        table = _known_terms(data, base)
        fields["cues"] = [cue.model_dump() for cue in data.wordlist.cues] or fields.get("cues")
        if len(scheme.part_names) > 1:
            used = {stem(scheme, code) for _, code in (*data.synonyms(), *data.listed_terms(), *data.coded_mentions())}
            fields["usual_stems"] = sorted(used.union((base and base.config.usual_stems) or ()))
    linker = NgramLinker(NgramLinkerConfig(name=name, task=data.task.to_dict(), known_terms=len(table), **fields))
    if table:
        numbers = {code: number for number, code in enumerate(linker.task.codes)}
        linker.term_hashes = torch.tensor([key for key, _ in table])
        linker.term_codes = torch.tensor([numbers[code] for _, code in table], dtype=torch.int32)
    if base is not None:
        for field in ("feature_vectors", "layer_in", "layer_bias", "layer_out"):
            if hasattr(base, field):
                getattr(linker, field).copy_(getattr(base, field))
        copy_shared_rows([linker.node_vectors], linker.nodes, [base.node_vectors], base.nodes)
        copy_shared_rows([linker.bias], _classes(linker), [base.bias], _classes(base))
    return linker


def _classes(linker: NgramLinker) -> list[tuple[int, str]]:
    return [(axis, value) for axis, values in enumerate(linker.axes.values) for value in values]


def _known_terms(data: TrainingData, base: NgramLinker | None) -> list[tuple[int, str]]:
    """Return the wordings whose code is beyond doubt, as sorted pairs of a hash and a code."""
    table: dict[int, list[str]] = {}
    if base is not None and base.config.known_terms:
        for key, number in zip(base.term_hashes.tolist(), base.term_codes.tolist(), strict=True):
            table.setdefault(key, []).append(base.task.codes[number])
    old_codes, as_written = set(base.task.codes if base else ()), data.task.scheme.as_written
    official = [(form, code) for term, code in data.synonyms() for form in (term, as_written(term))]
    votes: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for terms, weight in ((official, _OFFICIAL_VOTES), (data.listed_terms(), _LISTED_VOTES)):
        for plain, code in dict.fromkeys((wording(term), code) for term, code in terms if code not in old_codes):
            votes[plain][code] += weight
    for text, code in data.coded_mentions():
        votes[wording(text)][code] += 1
    together = _codes_together(data) if SEVERAL_CODES in data.task.overlaps else {}
    for key, (plain, by_code) in zip(known_term_keys(votes).tolist(), votes.items(), strict=True):
        winner, *others = sorted(by_code, key=by_code.__getitem__, reverse=True)
        is_clear = all(by_code[other] <= 1 and by_code[other] < by_code[winner] for other in others)
        # A base's entry stays unless the data always gives one other code.
        if (is_clear or plain in together) and not (others and key in table):
            table[key] = together.get(plain, [winner])
    return sorted((key, code) for key, codes in table.items() for code in codes)


def _codes_together(data: TrainingData) -> dict[str, list[str]]:
    """Return, by wording, any set of several codes that most of its spans have."""
    spans: dict[str, dict[object, set[str]]] = defaultdict(lambda: defaultdict(set))
    for number, document in enumerate(data.train):
        for mention in document.mentions:
            if mention.code and data.task.scheme.fits(mention.code):
                spans[wording(mention.text)][number, mention.offsets].add(mention.code)
    together = {}
    for plain, codes_by_span in spans.items():
        [(codes, count)] = Counter(map(frozenset, codes_by_span.values())).most_common(1)
        if len(codes) > 1 and 2 * count > len(codes_by_span):
            together[plain] = sorted(codes)
    return together


def _mention_contexts(documents: Sequence[Document], linker: NgramLinker) -> dict[tuple[str, str], list[np.ndarray]]:
    """Return, by wording and code, the features of the context of each mention that has them."""
    contexts, config = defaultdict(list), linker.config
    for document in documents:
        coded = [(m, m.code) for m in document.mentions if m.code and linker.task.scheme.fits(m.code)]
        words = segmented_words(document.text if coded and config.context_words else "")
        for mention, code in coded:
            span = words.touching(mention.start, mention.end)
            features = context_features(words, span, config.context_words, config.buckets)
            contexts[wording(mention.text), code].append(features)
    return contexts


class _DecodingTrainer(Trainer):
    """A `Trainer` that scores the codes that a linker really gives. With one code a mention, micro-F1 is accuracy."""

    def evaluate(self, *args: Any, **kwargs: Any) -> dict[str, float]:
        terms, codes = zip(*self.eval_dataset, strict=True)
        rankings = self.model.link(terms, top_k=1)
        right = sum(ranking[0].code == code for ranking, code in zip(rankings, codes, strict=True) if ranking)
        metrics = {"eval_f1": right / len(codes)}
        self.log(dict(metrics))
        self.callback_handler.on_evaluate(self.args, self.state, self.control, metrics)
        return metrics


def _train_seq2seq(settings: Seq2SeqSettings, data: TrainingData, folder: Path, name: str, seed: int) -> Seq2SeqLinker:
    """Train the MEDDOPROF paper's translator from scratch, on the gold mentions and every synonym."""
    mentions = data.coded_mentions()
    random.Random(seed).shuffle(mentions)
    dev_size = int(len(mentions) * settings.dev_share)
    pairs = mentions[dev_size:] + data.synonyms()
    words = [*seq2seq.SPECIAL_TOKENS, *sorted({word for term, _ in pairs for word in seq2seq.source_words(term)})]
    shared = {
        "hidden_size": settings.hidden_size,
        "intermediate_size": 2 * settings.hidden_size,
        "num_hidden_layers": settings.layers,
        "num_attention_heads": 4,
        "max_position_embeddings": seq2seq.LONGEST_TERM,
        "hidden_dropout_prob": settings.dropout,
        "attention_probs_dropout_prob": 0.0,
        # Tied weights would be stored once, and read back as missing.
        "tie_word_embeddings": False,
    }
    encoder = BertConfig(vocab_size=len(words), **shared)
    decoder = BertConfig(vocab_size=len(seq2seq.target_vocabulary(data.task.codes)), **shared)
    translator = EncoderDecoderConfig.from_encoder_decoder_configs(encoder, decoder)
    linker = Seq2SeqLinker(Seq2SeqLinkerConfig(name=name, task=data.task.to_dict(), translator=translator.to_dict()))
    linker.tokenizer = Tokenizer(models.WordLevel({word: id for id, word in enumerate(words)}, words[seq2seq.UNKNOWN]))

    def collate(batch: Sequence[tuple[str, str]]) -> dict[str, torch.Tensor]:
        sources = torch.from_numpy(pad([linker.source(term) for term, _ in batch], seq2seq.PADDING))
        sources[(sources > seq2seq.UNKNOWN) & (torch.rand(sources.shape) < settings.word_dropout)] = seq2seq.UNKNOWN
        labels = torch.from_numpy(pad([linker.target(code) for _, code in batch], IGNORED))
        return {"input_ids": sources, "labels": labels}

    datasets: dict[str, Any] = {"train_dataset": pairs, "eval_dataset": mentions[:dev_size] or None}
    fit(linker, settings.training, folder, seed, trainer_class=_DecodingTrainer, data_collator=collate, **datasets)
    return linker
