"""Training the n-gram linker on the gold mentions and the terminology."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from codifica.compact.linker import context_features, ngram_features, stem, wording_hashes
from codifica.core.task import SEVERAL_CODES
from codifica.models.configuration import NgramLinkerConfig
from codifica.models.ngram_linker import NgramLinker
from codifica.text.segmentation import segment
from codifica.text.words import Words, wording
from codifica.training import recipe
from codifica.training.data import TrainingData
from codifica.training.fitting import fit
from codifica.training.synthetic import synthetic_terms
from codifica.training.warm_start import inherit_linker

# MERGED The linker's table of wordings whose code is beyond doubt.

#: An annotation is one vote. So it takes two to overrule the terminology, and one to overrule the word list.
_OFFICIAL_VOTES, _LISTED_VOTES = 1.5, 0.9


def known_terms(data: TrainingData, base: NgramLinker | None) -> list[tuple[int, str]]:
    """Pairs of a wording's hash and a code, sorted. A base's entry stays unless the data always gives another code."""
    table: dict[int, list[str]] = {}
    if base is not None and base.config.known_terms:
        for key, number in zip(base.term_hashes.tolist(), base.term_codes.tolist(), strict=True):
            table.setdefault(key, []).append(base.task.codes[number])
    old_codes, as_written = set(base.task.codes if base else ()), data.task.scheme.as_written
    official = [(form, code) for term, code in data.synonyms() for form in (term, as_written(term))]
    votes: dict[str, Counter[str]] = defaultdict(Counter)
    for terms, weight in ((official, _OFFICIAL_VOTES), (data.listed_terms(), _LISTED_VOTES)):
        for plain, code in dict.fromkeys((wording(term), code) for term, code in terms if code not in old_codes):
            votes[plain][code] += weight  # type: ignore[assignment]
    for text, code in data.coded_mentions():
        votes[wording(text)][code] += 1
    together = _codes_together(data) if SEVERAL_CODES in data.task.overlaps else {}
    for key, (plain, its) in zip(wording_hashes(votes).tolist(), votes.items(), strict=True):
        (code, most), (_, second), *_ = *its.most_common(2), ("", 0)
        if codes := together.get(plain) or [code] * (most > second and second <= 1):
            table[key] = codes if len(its) == 1 else table.get(key, codes)
    return sorted((key, code) for key, codes in table.items() for code in codes)


def _codes_together(data: TrainingData) -> dict[str, list[str]]:
    """By wording, the several codes that most of its spans have."""
    spans: dict[str, dict[object, set[str]]] = defaultdict(lambda: defaultdict(set))
    for number, document in enumerate(data.train):
        for mention in document.mentions:
            if mention.code and data.task.scheme.fits(mention.code):
                spans[wording(mention.text)][number, mention.offsets].add(mention.code)
    usual = {plain: Counter(map(frozenset, its.values())).most_common(1)[0] for plain, its in spans.items()}
    return {w: sorted(codes) for w, (codes, count) in usual.items() if len(codes) > 1 and 2 * count > len(spans[w])}


_MENTION_REPEATS = 3
_NO_CONTEXT = np.zeros(0, np.int64)


class _Example(NamedTuple):
    features: np.ndarray
    labels: list[int] | None
    weight: float
    #: The features of each context that it was annotated in.
    contexts: Sequence[np.ndarray]


def train_ngram_linker(
    settings: recipe.NgramLinker, data: TrainingData, folder: Path, name: str, seed: int
) -> NgramLinker:
    found = data.base.linker if data.base and data.base.task.scheme is data.task.scheme else None
    base = found if isinstance(found, NgramLinker) else None
    linker = _untrained(settings, data, base, name)

    def example(term: str, code: str, weight: float, contexts: Sequence[np.ndarray] = ()) -> _Example:
        return _Example(ngram_features(term, linker.config.buckets), linker.axes.encode(code), weight, contexts)

    # The root keeps the commonest wordings from drowning the rare ones.
    examples = [example(*pair, len(its) ** 0.5, its) for pair, its in _contexts(data, linker.config).items()]
    examples *= _MENTION_REPEATS
    terms = data.synonyms()
    if data.wordlist.term_files:
        terms = [*dict.fromkeys([*terms, *data.terms()])]
    if base is not None:
        # The base has learned the terminology. Learning it again would outweigh the mentions that the base knew.
        known = set(base.task.codes)
        terms = [(term, code) for term, code in terms if code not in known]
    terms += synthetic_terms(data, settings.synthetic, seed)
    examples += [example(*pair, settings.terminology_weight) for pair in terms]
    if examples:
        collate = _collate_with_context if linker.reads_context else _collate
        fit(linker, settings.training, folder, seed, train_dataset=examples, data_collator=collate)
    return linker


def _untrained(settings: recipe.NgramLinker, data: TrainingData, base: NgramLinker | None, name: str) -> NgramLinker:
    """A base keeps its sizes and its rules."""
    fields: dict[str, Any] = settings.model_dump(include={"buckets", "hidden_size", "dropout", "context_words"})
    scheme, table = data.task.scheme, []
    if base is not None:
        fields |= {key: getattr(base.config, key) for key in ("buckets", "hidden_size", "context_words", "cues")}
    inherited, found = (base and base.config.label_roots) or {}, data.roots_by_label()
    roots = {label: sorted({*inherited.get(label, ()), *found.get(label, ())}) for label in inherited | found}
    if inherited or (settings.by_label and len(roots) > 1):
        fields["label_roots"] = roots
    if settings.rules or (base is not None and base.config.known_terms):
        table = known_terms(data, base)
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
        inherit_linker(linker, base)
    return linker


def _contexts(data: TrainingData, config: NgramLinkerConfig) -> dict[tuple[str, str], list[np.ndarray]]:
    """By wording and code, one for each annotation."""
    contexts = defaultdict(list)
    for document in data.train:
        coded = [(m, m.code) for m in document.mentions if m.code and data.task.scheme.fits(m.code)]
        words = segment(Words.of(document.text if coded and config.context_words else "")).words
        for mention, code in coded:
            span = words.touching(mention.start, mention.end)
            contexts[wording(mention.text), code].append(
                context_features(words, span, config.context_words, config.buckets)
            )
    return contexts


def _collate(examples: Sequence[_Example]) -> dict[str, torch.Tensor]:
    features, labels, weights, _ = zip(*examples, strict=True)
    return {**NgramLinker.stack(features), "labels": torch.tensor(labels), "weights": torch.tensor(weights)}


def _collate_with_context(examples: Sequence[_Example]) -> dict[str, torch.Tensor]:
    """Half of the mentions come without their context, so that a term alone gets its codes too."""
    draws = zip((example.contexts for example in examples), (2 * torch.rand(len(examples))).tolist(), strict=True)
    chosen = [contexts[int(draw * len(contexts))] if contexts and draw < 1 else _NO_CONTEXT for contexts, draw in draws]
    return _collate(examples) | {f"context_{name}": values for name, values in NgramLinker.stack(chosen).items()}
