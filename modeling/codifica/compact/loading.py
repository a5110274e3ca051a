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
from codifica.core.task import LocalRules, Task
from codifica.pipeline.analysis import Linker, LinkerVote, TaggerVote
from codifica.pipeline.identity import Identity, Part, identify, weights_digest
from codifica.pipeline.pipeline import Pipeline, build_stages
from codifica.pipeline.tags import TagSet
from codifica.registry.stage import registry_stages
from codifica.text.subwords import TOKENIZER_FILE, SubwordSplitter, read_tokenizer

_ENSEMBLE, _NGRAM_LINKER = "codifica-ensemble", "codifica-ngram-linker"


def runs_on_numpy(config: Mapping[str, Any]) -> bool:
    """Return whether a checkpoint has only compact taggers and n-gram linkers, and no subclass or bfloat16."""
    is_subclass = (config.get("architectures") or ["Tagger"])[0] not in ("Tagger", "Ensemble", "NgramLinker")
    if config.get("dtype") == "bfloat16" or is_subclass:
        return False
    kind, linker = config.get("model_type"), config.get("linker")
    if kind == TAGGER:
        return is_compact(config.get("encoder") or {}) and (not linker or linker.get("model_type") == _NGRAM_LINKER)
    if kind == _ENSEMBLE:
        return not linker and all(map(runs_on_numpy, config.get("members") or [{}]))
    return kind == _NGRAM_LINKER


def load_compact_pipeline(source: str, config: Mapping[str, Any], rules: LocalRules) -> Pipeline | None:
    """Return the pipeline of a checkpoint that `runs_on_numpy`, or None if its weights are not in a single file."""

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


def compact_pipeline(
    config: Mapping[str, Any],
    weights: Weights,
    tokenizers: Callable[[str], Tokenizer],
    rules: LocalRules,
    identity: Identity | None = None,
) -> Pipeline:
    """Return the pipeline of a model that `runs_on_numpy`. `tokenizers` gives a tagger's by its weights' prefix."""
    parts: list[Part] = []
    whole_task, arrays = Task.from_dict(config["task"]), weights.arrays

    def assemble(model: Mapping[str, Any], weights: Weights) -> tuple[Any, Linker | None]:
        """Return the tagger and the linker for a model's config, and add it and the models that it holds to `parts`."""
        task = whole_task if model["task"] == config["task"] else Task.from_dict(model["task"])
        if model["model_type"] == TAGGER:
            splitter, layout = SubwordSplitter(tokenizers(weights.prefix), model["folded"]), HeadLayout(task, model)
            parts.append(Part(TAGGER, model, [splitter.digest]))
            tagger = WindowTagger(model, layout, splitter, compact_network(model, weights, layout), weights)
            return tagger, assemble(model["linker"], weights.under("linker"))[1] if model["linker"] else None
        parts.append(Part(model["model_type"], model))
        if model["model_type"] == _NGRAM_LINKER:
            return None, NgramScorer(model, weights, CodeClasses(task))
        members = [assemble(member, weights.under(f"members.{n}")) for n, member in enumerate(model["members"])]
        tags = [TagSet(task.labels, member["tags"]) for member in model["members"]]
        taggers = [(tagger, tag_set) for (tagger, _), tag_set in zip(members, tags, strict=True)]
        return TaggerVote(task, TagSet(task.labels, model["tags"]), taggers), LinkerVote([m[1] for m in members])

    tagger, linker = assemble(config, weights)
    identity = identity or identify(config["name"], weights_digest(arrays[n] for n in sorted(arrays)), parts, rules)
    stages = build_stages(whole_task, config, tagger, linker, rules)
    return Pipeline(whole_task, identity, stages | (registry_stages(whole_task, rules) if tagger else {}))
