"""The pipeline around one of the papers' models, and converting between such a model and a `Tagger`."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch

from codifica.compact.arrays import Weights, ranges
from codifica.compact.checkpoint import PAPER_MODELS, check_format, locate
from codifica.compact.tagger import WindowTagger
from codifica.core.errors import CodificaError
from codifica.core.schemes import infer_scheme
from codifica.core.task import TASKS, Task
from codifica.hub.encoders import check_window_fits, hub_ids, load_encoder
from codifica.hub.saving import save_classes
from codifica.models.base import Annotator, BaseTagger, ForwardNetwork, raw_text_tokenizer
from codifica.models.configuration import AnnotatorConfig, TaggerConfig, nested
from codifica.models.layers import PACKAGE_ENCODERS, ExpertChain
from codifica.models.modeling_cantemist import MultiHeadModel, TwoExpertsModel
from codifica.models.modeling_meddoprof import JointModel
from codifica.models.tagger import Tagger
from codifica.models.tensors import smallest_weights
from codifica.pipeline.analysis import Analysis, Stage, WordScores
from codifica.pipeline.spans import SpanDecoder, mention_at
from codifica.pipeline.tags import MIN_PROBABILITY, Span, span_probabilities
from codifica.text.subwords import SubwordSplitter, without_raw_text_steps
from codifica.text.windows import Windows

PAPER_CLASSES: dict[str, Any] = {cls.__name__: cls for cls in (MultiHeadModel, TwoExpertsModel, JointModel)}
#: A `Tagger`'s settings for layers that the papers' models lack.
_OTHER_LAYERS = ("crf", "sentences", "folded", "gate", "convolution", "reranker", "linker")


class Host(BaseTagger):
    """A wrapper that gives a paper's model segmentation, assertion, the registry row, an identity, a linker and a vote.

    The model's own `forward`, `score_words` and `decode` still find and code its mentions. A checkpoint's copy of the
    model's file finds this class as `codifica.Host`, so what it calls must never change: the constructor, `new_model`,
    `annotate`, `link`, `identity`, `set_linker`, `default_card`, `save_code` and `save_pretrained`.
    """

    def __init__(self, model: Any) -> None:
        check_format(vars(model.config), model.config.name)
        # The two share one config, so a change to the model's takes effect here.
        defaults = vars(TaggerConfig(code_heads=PAPER_MODELS[_paper_base(model).config_class.model_type][1]))
        vars(model.config).update({name: value for name, value in defaults.items() if not hasattr(model.config, name)})
        super().__init__(model.config)
        self.model = model
        self._splitter_cache: tuple[object, Any] = (None, None)
        self.register_state_dict_post_hook(_strip_model_prefix)

    @classmethod
    def new_model(
        cls,
        model_class: Any,
        encoders: Sequence[Any],
        labels: Sequence[str] | None,
        codes: Sequence[str] | None,
        settings: Mapping[str, Any],
    ) -> Any:
        """Build a paper's model, or a subclass, with new heads over one pretrained encoder or a chain of two."""
        known = {field.name for config in (model_class.config_class, AnnotatorConfig) for field in fields(config)}
        if unknown := sorted(settings.keys() - (known - {"tags", "linker"})):
            remedy = "; for other heads, use a Tagger" if hasattr(TaggerConfig, unknown[0]) else ""
            raise CodificaError(f"{model_class.config_class.__name__} has no field {unknown[0]}{remedy}")
        is_joint = any(base.__name__ == "JointModel" for base in model_class.__mro__)
        task = _shared_task("meddoprof" if is_joint else "cantemist", labels, codes)
        experts, tokenizers = zip(*map(load_encoder, encoders), strict=True)
        encoder = ExpertChain.from_encoders(*experts) if len(experts) > 1 else experts[0]
        config = model_class.config_class(task=task.to_dict(), encoder=nested(encoder.config), **settings)
        config.base_models = hub_ids(encoders)
        model = model_class(config)
        model.encoder.load_state_dict(encoder.state_dict())
        model.tokenizer = raw_text_tokenizer(tokenizers[0], folded=False)
        check_window_fits(model.host)
        return model

    @property
    def network(self) -> Any:
        return self.model

    @property
    def encoder(self) -> Any:
        return self.model.encoder

    @property
    def splitter(self) -> SubwordSplitter:  # type: ignore[override]
        """The splitter of the model's tokenizer as it is now, with any tokens that were added to it."""
        if self.model.tokenizer is None:
            raise CodificaError(f"{self.config.name} was made from a config alone, so it needs a `tokenizer`")
        backend = self.model.tokenizer.backend_tokenizer
        state = id(backend), len(backend.get_added_tokens_decoder())
        if self._splitter_cache[0] != state:
            self._splitter_cache = state, SubwordSplitter(without_raw_text_steps(backend.to_str()), folded=False)
        return self._splitter_cache[1]

    @property
    def subclass_name(self) -> str | None:
        model_class, base = type(self.model), _paper_base(self.model)
        # A checkpoint's copy of a class is the same model, unless someone has edited it.
        is_unchanged = model_class is base and base.source_code == PAPER_CLASSES[base.__name__].source_code
        return None if is_unchanged else model_class.__name__

    @classmethod
    def package_class(cls) -> Any:
        """Return `Tagger`, which is what runs a paper's model inside a saved ensemble."""
        return Tagger

    def _weights_state(self) -> object:
        return super()._weights_state(), self.model.training_rounds

    def _window_tagger(self, scout: Annotator | None) -> WindowTagger:
        return _ModelWindowTagger(
            vars(self.config), self.layout, self.splitter, ForwardNetwork(self), Weights({}), scout
        )

    def _stages(self) -> dict[str, Stage]:
        stages = super()._stages()
        return stages | {"spans": partial(_decode_spans, cast(SpanDecoder, stages["spans"]), self.model.decode)}

    def save_code(self, folder: Path) -> tuple[str, str]:
        """Write the model's file and any subclass's. Return its config's class and its own, as in `auto_map`."""
        base = _paper_base(self.model)
        file = Path(inspect.getfile(base))
        (folder / file.name).write_bytes(base.source_code)
        # Any copy of that file may have given the model its config.
        classes = (*type(self.model).__mro__, *type(self.config).__mro__)
        written = [cls for cls in classes if cls.__module__.rpartition(".")[2] == file.stem]
        return save_classes(self.model, folder, dict.fromkeys(written, file.stem))

    def save_pretrained(self, save_directory: Any, *args: Any, **kwargs: Any) -> None:
        """Save the model by itself or, if it has a linker, as the `Tagger` that its file alone could not run."""
        self.model.card = self.card or self.model.card
        if self.linker is None:
            self.model.save_pretrained(save_directory, state_dict=smallest_weights(self.model.state_dict()))
            return self._write_plot(Path(save_directory))
        self._refuse_subclasses(self._parts())
        tagger = _convert(self.model, Tagger, linker=None)
        tagger.set_tokenizer(self.splitter.tokenizer)
        tagger.set_linker(self.linker)
        tagger.card, tagger.plot = self.model.card, self.plot
        tagger.save_pretrained(save_directory)


def as_paper_host(tagger: Any) -> Any:
    """Return the host of the paper's model that a `Tagger` is, with the same tensors, or any other model as it is."""
    if type(tagger) is not Tagger or (model_class := _matching_paper_class(tagger)) is None:
        return tagger
    model = _convert(tagger, model_class)
    model.tokenizer, model.card = tagger.tokenizer, tagger.card
    model.host.terminology, model.host.plot = tagger.terminology, tagger.plot
    return model.host


def unhosted(model: Any) -> Any:
    """Return the object that users are given: for a host, its model."""
    return model.model if isinstance(model, Host) else model


def _convert(source: Any, model_class: Any, **changes: Any) -> Any:
    """Return a model of another class that shares every tensor with `source`, so that training one trains both."""
    settings = nested(source.config)
    del settings["model_type"], settings["architectures"]
    config = model_class.config_class.from_dict(settings | changes)
    with torch.device("meta"):
        model = model_class(config)
    for name, tensor in (*source.named_parameters(remove_duplicate=False), *source.named_buffers()):
        owner, _, attribute = name.rpartition(".")
        setattr(model.get_submodule(owner), attribute, tensor)
    return model.train(source.training)


def _paper_base(model: Any) -> Any:
    """Return the paper's class that a model's class is, or extends. It may be a checkpoint's copy."""
    return next(base for base in type(model).__mro__ if base.__name__ in PAPER_CLASSES)


def _matching_paper_class(tagger: Tagger) -> Any:
    """Return the paper's class that has exactly the tagger's layers, or None."""
    config, task, is_chain = tagger.config, tagger.task, isinstance(tagger.encoder, ExpertChain)
    experts = (tagger.encoder.first, tagger.encoder.second) if is_chain else (tagger.encoder,)
    has_other_layers = config.tags != "bio" or task.overlaps or any(getattr(config, name) for name in _OTHER_LAYERS)
    if has_other_layers or any(isinstance(expert, PACKAGE_ENCODERS) for expert in experts):
        return None
    if config.code_heads == "axes" and not tagger.layers:
        return TwoExpertsModel if is_chain else MultiHeadModel
    is_joint = config.code_heads == "tree" and tagger.layers and task.scheme.name == "esco" and not is_chain
    return JointModel if is_joint else None


def _shared_task(name: str, labels: Sequence[str] | None, codes: Sequence[str] | None) -> Task:
    """Return a shared task with the bundled model's labels and codes, or with any others that are given."""
    task = replace(Task.from_dict(locate(name)[1]["task"]), entities=TASKS[name].entities)
    if labels is not None:
        task = replace(task, name="custom", labels=sorted(set(labels)))
    if codes is not None:
        # The joint model's tree is ESCO's.
        scheme = task.scheme if name == "meddoprof" else infer_scheme(codes)
        task_name = task.name if scheme is task.scheme else "custom"
        task = replace(task, name=task_name, scheme=scheme, codes=sorted(filter(scheme.fits, set(codes))))
    if not task.labels or not task.codes:
        raise CodificaError(f"a model needs at least one label, and one code of {task.scheme.title}")
    return task


def _strip_model_prefix(host: Host, weights: dict[str, Any], prefix: str, metadata: Any) -> None:
    """Give the model's weights the names that they have in a `Tagger`, which is what loads them from an ensemble."""
    for name in [name for name in weights if name.startswith(f"{prefix}model.")]:
        weights[prefix + name.removeprefix(f"{prefix}model.")] = weights.pop(name)


class _ModelWindowTagger(WindowTagger):
    """A window tagger that leaves each batch to the model's `forward` and `score_words`."""

    network: ForwardNetwork

    def _score_batch(self, windows: Windows, scores: WordScores, is_forced: np.ndarray, top_k: int) -> None:
        seen_starts, own_starts, own_stops, _ = windows.words.T
        batch, own_words = windows.batch(), ranges(own_starts, own_stops)
        words = seen_starts[:, None] + np.arange(batch.word_positions.shape[1])
        is_own = (own_starts[:, None] <= words) & (words < own_stops[:, None])
        output = self.network.output(batch)
        masks = (torch.as_tensor(mask, device=output.logits.device) for mask in (is_own, is_forced[own_words]))
        batch_scores = self.network.model.score_words(output, *masks, top_k)
        scores.tags[own_words] = batch_scores.tags
        for name, layer in scores.layers.items():
            layer[own_words] = batch_scores.layers[name]
        # A linker takes the place of the code heads.
        if self.config["linker"] is None:
            scores.codes.update({int(own_words[word]): ranking for word, ranking in batch_scores.codes.items()})
        if scores.outside_weights is not None:
            scores.outside_weights[own_words] = batch_scores.outside_weights


def _decode_spans(usual: SpanDecoder, decode: Callable[[WordScores], list[Any]], analyses: Sequence[Analysis]) -> None:
    """Be the `spans` stage, with a paper's model's `decode` in place of the usual decoding."""
    for analysis in analyses:
        scores, item_ends = analysis.scores, analysis.item_ends()
        assert scores is not None, "the tagger stage comes first"
        layers = {name: tags.closed_at(scores.layers[name], item_ends) for name, tags in usual.layers.items()}
        scores = replace(scores, tags=usual.tags.closed_at(scores.tags, item_ends), layers=layers)
        likely, entities = span_probabilities(scores.tags, usual.tags), dict[Span, float]()
        for name in usual.task.entities:
            entities |= span_probabilities(layers[name], usual.layers[name])
        for decoded in decode(scores):
            span, is_entity = Span(decoded.words, decoded.label), decoded.label in usual.task.entities
            probability = (entities if is_entity else likely).setdefault(span, MIN_PROBABILITY)
            if is_entity:
                analysis.document.entities.append(mention_at(analysis.words, span, round(probability, 6)))
            elif probability >= usual.floor:
                analysis.mentions[span] = mention_at(analysis.words, span, probability)
                analysis.mentions[span].attributes |= decoded.attributes
                analysis.head_codes[span] = decoded.codes
        analysis.spans = likely if usual.suggest else {span: likely[span] for span in analysis.mentions}
        analysis.document.mentions = list(analysis.mentions.values())
        analysis.document.entities.sort(key=lambda entity: (entity.start, entity.end))
