"""A model's identity: a digest of all that changes its predictions. It is the `model` field of the records."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from codifica.core.migrations import former_digest
from codifica.core.resources import read_resource
from codifica.core.task import NO_LOCAL_RULES, LocalRules

#: Raise it when a change to the code of a stage changes its results.
_RULES_VERSION = 10
_REGISTRY_LISTS = ("checks", "cues", "fields", "morphology", "parts", "rules", "sites", "terms", "weights")
_WORD_LISTS = ("pipeline/cues.toml", "text/layout.toml", *(f"registry/{name}.toml" for name in _REGISTRY_LISTS))
#: The config fields that count in an identity. A linker or a member counts as a `Part` of its own.
SETTINGS = (
    *("task", "tags", "constrained", "ranking", "span_floor", "suggest", "calibration"),
    *("encoder", "folded", "window", "context", "crf", "code_heads", "valid_codes_only"),
    *("buckets", "hidden_size", "translator", "synonym_count", "snomed_labels"),
    *("convolution", "convolution_teacher", "abbreviations", "stems", "layer_size", "bare_terms"),
    *("padded", "whole_labels", "score_floor", "label_roots", "corrections", "archive"),
    *("sentences", "gate", "reranker", "context_words", "known_terms", "cues", "usual_stems"),
)
#: The keys of an encoder's config that transformers adds, or that only affect training. Any other key counts.
_IGNORED_KEYS = re.compile(
    r"_.*|.*dropout.*|architectures|auto_map|custom_pipelines|transformers_version|dtype|use_cache|return_dict"
    r"|output_attentions|output_hidden_states|id2label|label2id|problem_type|chunk_size_feed_forward"
    r"|is_encoder_decoder"
)


@dataclass(frozen=True)
class Identity:
    """A model's name and digests, which are written as `name@digits`."""

    name: str
    #: The digest of the checkpoint, and of what the user changed about it.
    model: str
    #: The digest of the rules that come with the code, which a release may change.
    rules: str
    #: The digest under which a stopped run of an earlier release may know the same model.
    former: str

    def __str__(self) -> str:
        return f"{self.name}@{self.model}{self.rules}"

    def is_same_model(self, other: str) -> bool:
        """Return whether a record's `model` is this model, under the rules of any release."""
        return other == f"{self.name}@{self.former}" or other[: -len(self.rules)] == f"{self.name}@{self.model}"


class Part(NamedTuple):
    """What decides the predictions of one model in a checkpoint, besides the weights in the checkpoint's file."""

    model_type: str
    config: Mapping[str, Any]
    #: Digests of its other files, such as a tokenizer.
    files: Sequence[str] = ()
    #: A dictionary's entries as JSON, or a digest of a subclass's name and file.
    entries: str = ""
    scouts: Sequence[Identity] = ()
    int8: bool = False


def weights_digest(arrays: Iterable[np.ndarray]) -> str:
    """Return a digest of weights, given in the order of their names, that ignores the precision they are stored in."""
    digest = hashlib.sha256()
    for array in arrays:
        # The array is read in pieces, so that a table in half precision is never held twice.
        for piece in np.array_split(array.reshape(-1), 1 + array.size // 2**18):
            digest.update(np.ascontiguousarray(piece, np.float32).data)
    return digest.hexdigest()


def identify(name: str, weights: str, parts: Sequence[Part], rules: LocalRules = NO_LOCAL_RULES) -> Identity:
    """Return a checkpoint's identity from its weights' digest and its `parts`, each before the models that it holds."""
    settings = []
    for part in parts:
        # A setting that is off counts as one that an older format lacks.
        config = _relevant({key: part.config[key] for key in SETTINGS if part.config.get(key)})
        others = [*part.files, part.entries, part.int8, *(scout.model for scout in part.scouts)]
        settings.append([part.config.get("former_type") or part.model_type, config, others])
    terms = [rules.terms.digest] if rules.terms.digest else []
    local = "" if rules == NO_LOCAL_RULES else digest_of([rules.cues, rules.headings, rules.abbreviations, *terms])
    model = digest_of([weights, settings, local])[:8]
    return Identity(name, model, rules_digest(), former_digest(weights + local, parts))


def digest_of(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def _relevant(config: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: _relevant(value) if isinstance(value, dict) and key != "task" else value
        for key, value in config.items()
        if not _IGNORED_KEYS.fullmatch(str(key))
    }


@cache
def rules_digest() -> str:
    return digest_of([_RULES_VERSION, *map(read_resource, _WORD_LISTS)])[:4]
