"""Training the n-gram linker on the gold mentions and the terminology."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from codifica.models.configuration import NgramLinkerConfig
from codifica.models.linkers.ngram import NgramLinker
from codifica.runtime.code_rules import stem
from codifica.runtime.ngram_linker import context_features, ngram_features
from codifica.text.segmentation import segment
from codifica.text.words import Words, wording
from codifica.training import recipe
from codifica.training.data import TrainingData
from codifica.training.fitting import fit
from codifica.training.known_terms import known_terms
from codifica.training.synthetic_terms import synthetic_terms
from codifica.training.warm_start import inherit_linker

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
