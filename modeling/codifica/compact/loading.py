"""Building a compact model's pipeline without torch, from a checkpoint's files or from a loaded model's arrays."""

from collections.abc import Callable, Mapping
from typing import Any

from safetensors import SafetensorError
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from codifica.compact.arrays import Weights
from codifica.compact.checkpoint import TAGGER, WEIGHT_FILE, fetch_file
from codifica.compact.linker import CodeClasses, NgramScorer
from codifica.compact.network import compact_network, is_compact
from codifica.compact.windows import HeadLayout, WindowTagger
from codifica.core.errors import CodificaError
from codifica.core.local_rules import LocalRules
from codifica.core.task import Task
from codifica.pipeline.analysis import Linker
from codifica.pipeline.identity import Identity, Part, identify, weights_digest
from codifica.pipeline.pipeline import Pipeline
from codifica.pipeline.stages import build_stages
from codifica.pipeline.tags import TagSet
from codifica.pipeline.voting import LinkerVote, TaggerVote
from codifica.registry.stage import registry_stages
from codifica.text.subwords import TOKENIZER_FILE, SubwordSplitter, read_tokenizer

# MERGED The pipeline of a compact model, from its config, its arrays and its tokenizers.

_ENSEMBLE, _NGRAM_LINKER = "codifica-ensemble", "codifica-ngram-linker"
#: Gives the tokenizer of the model whose weights have a prefix.
_Tokenizers = Callable[[str], Tokenizer]


def compact_pipeline(
    config: Mapping[str, Any],
    weights: Weights,
    tokenizers: _Tokenizers,
    rules: LocalRules,
    identity: Identity | None = None,
) -> Pipeline:
    """Of a model that `runs_on_numpy`."""
    parts: list[Part] = []
    task, arrays = Task.from_dict(config["task"]), weights.arrays
    tagger, linker = _assemble(config, task, weights, tokenizers, parts)
    identity = identity or identify(config["name"], weights_digest(arrays[n] for n in sorted(arrays)), parts, rules)
    stages = build_stages(task, config, tagger, linker, rules)
    return Pipeline(task, identity, stages | (registry_stages(task, rules) if tagger else {}))


def runs_on_numpy(config: Mapping[str, Any]) -> bool:
    """Whether it holds only compact taggers and n-gram linkers, of the package's classes and in NumPy's precisions."""
    is_subclass = (config.get("architectures") or ["Tagger"])[0] not in ("Tagger", "Ensemble", "NgramLinker")
    if config.get("dtype") == "bfloat16" or is_subclass:
        return False
    if config.get("model_type") == TAGGER:
        return is_compact(config.get("encoder") or {}) and (
            not config.get("linker") or _is_ngram_linker(config["linker"])
        )
    if config.get("model_type") == _ENSEMBLE:
        return not config.get("linker") and all(map(runs_on_numpy, config.get("members") or [{}]))
    return _is_ngram_linker(config)


def _is_ngram_linker(config: Mapping[str, Any]) -> bool:
    return config.get("model_type") == _NGRAM_LINKER


def _assemble(
    config: Mapping[str, Any], task: Task, weights: Weights, tokenizers: _Tokenizers, parts: list[Part]
) -> tuple[Any, Linker | None]:
    """A model's tagger and linker. It and the models that it holds are added to `parts`."""

    def load_part(its: Mapping[str, Any], name: str) -> tuple[Any, Linker | None]:
        its_task = task if its["task"] == config["task"] else Task.from_dict(its["task"])
        return _assemble(its, its_task, weights.under(name), tokenizers, parts)

    if _is_ngram_linker(config):
        parts.append(Part(_NGRAM_LINKER, config))
        return None, NgramScorer(config, weights, CodeClasses(task))
    if config["model_type"] == _ENSEMBLE:
        parts.append(Part(_ENSEMBLE, config))
        members = [load_part(its, f"members.{n}") for n, its in enumerate(config["members"])]
        taggers, linkers = zip(*members, strict=True)
        tags = [TagSet(task.labels, member["tags"]) for member in config["members"]]
        return TaggerVote(task, TagSet(task.labels, config["tags"]), [*zip(taggers, tags, strict=True)]), LinkerVote(
            linkers
        )
    splitter, layout = SubwordSplitter(tokenizers(weights.prefix), config["folded"]), HeadLayout(task, config)
    parts.append(Part(config["model_type"], config, [splitter.digest]))
    tagger = WindowTagger.of(config, layout, splitter, compact_network(config, weights, layout), weights)
    return tagger, load_part(config["linker"], "linker")[1] if config["linker"] else None


# MERGED The pipeline of a compact checkpoint, straight from its files.


def load_compact_pipeline(source: str, config: Mapping[str, Any], rules: LocalRules) -> Pipeline | None:
    """Of a checkpoint that `runs_on_numpy`. None if it has no single weight file, as when it was saved in shards."""

    def tokenizer(prefix: str) -> Tokenizer:
        if not (path := fetch_file(source, prefix + TOKENIZER_FILE)):
            raise CodificaError(f"{source}: the checkpoint lacks {prefix}{TOKENIZER_FILE}")
        return read_tokenizer(path)

    try:
        path = fetch_file(source, WEIGHT_FILE)
        return compact_pipeline(config, Weights(load_file(path), source), tokenizer, rules) if path else None
    except SafetensorError as error:
        raise CodificaError(f"{source}: the weight file is damaged or cut short ({error})") from error
    except KeyError as error:
        raise CodificaError(f"{source}: the config lacks {error}") from None
