"""The pipeline of a compact checkpoint, straight from its files."""

from collections.abc import Mapping
from typing import Any

from safetensors import SafetensorError
from safetensors.numpy import load_file

from codifica.core.errors import CodificaError
from codifica.core.local_rules import LocalRules
from codifica.core.task import Task
from codifica.pipeline.identity import Part, identify, weights_digest
from codifica.pipeline.pipeline import Pipeline
from codifica.pipeline.protocols import Linker
from codifica.pipeline.stages import build_stages
from codifica.pipeline.tags import TagSet
from codifica.pipeline.voting import LinkerVote, TaggerVote
from codifica.registry.stage import registry_stages
from codifica.runtime.checkpoint import WEIGHT_FILE
from codifica.runtime.compact import compact_network, is_compact
from codifica.runtime.locating import fetch_file
from codifica.runtime.ngram_linker import CodeClasses, NgramScorer
from codifica.runtime.tagger import HeadLayout, WindowTagger
from codifica.runtime.weights import Weights
from codifica.text.subwords import SubwordSplitter
from codifica.text.tokenizer_files import TOKENIZER_FILE, read_tokenizer

_TAGGERS = ("codifica-tagger", "codifica-multihead", "codifica-two-experts-model")
_ENSEMBLE, _NGRAM_LINKER = "codifica-ensemble", "codifica-ngram-linker"


def load_compact_pipeline(source: str, config: Mapping[str, Any], rules: LocalRules) -> Pipeline | None:
    """Of a checkpoint that `runs_on_numpy`. None if it has no single weight file, as when it was saved in shards."""
    try:
        if not (path := fetch_file(source, WEIGHT_FILE)):
            return None
        arrays = load_file(path)
        parts: list[Part] = []
        task = Task.from_dict(config["task"])
        tagger, linker = _load(config, task, Weights(arrays, source), parts)
        identity = identify(config["name"], weights_digest(arrays[name] for name in sorted(arrays)), parts, rules)
        stages = build_stages(task, config, tagger, linker, rules)
        return Pipeline(task, identity, stages | (registry_stages(task, rules) if tagger else {}))
    except SafetensorError as error:
        raise CodificaError(f"{source}: the weight file is damaged or cut short ({error})") from error
    except KeyError as error:
        raise CodificaError(f"{source}: the config lacks {error}") from None


def runs_on_numpy(config: Mapping[str, Any]) -> bool:
    """Whether it holds only compact taggers and n-gram linkers, in a precision that NumPy has."""
    if config.get("dtype") == "bfloat16":
        return False
    if config.get("model_type") in _TAGGERS:
        return is_compact(config.get("encoder") or {}) and (
            not config.get("linker") or _is_ngram_linker(config["linker"])
        )
    if config.get("model_type") == _ENSEMBLE:
        return all(map(runs_on_numpy, config.get("members") or [{}]))
    return _is_ngram_linker(config)


def _is_ngram_linker(config: Mapping[str, Any]) -> bool:
    return config.get("model_type") == _NGRAM_LINKER


def _load(config: Mapping[str, Any], task: Task, weights: Weights, parts: list[Part]) -> tuple[Any, Linker | None]:
    """A model's tagger and linker. It and the models that it holds are added to `parts`."""

    def load_part(its: Mapping[str, Any], name: str) -> tuple[Any, Linker | None]:
        return _load(
            its, task if its["task"] == config["task"] else Task.from_dict(its["task"]), weights.under(name), parts
        )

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
    if not (path := fetch_file(weights.source, name := weights.prefix + TOKENIZER_FILE)):
        raise CodificaError(f"{weights.source}: the checkpoint lacks {name}")
    splitter, layout = SubwordSplitter(read_tokenizer(path), config["folded"]), HeadLayout(task, config)
    parts.append(Part(config["model_type"], config, [splitter.digest]))
    tagger = WindowTagger.of(config, layout, splitter, compact_network(config, weights, layout), weights)
    return tagger, load_part(config["linker"], "linker")[1] if config["linker"] else None
