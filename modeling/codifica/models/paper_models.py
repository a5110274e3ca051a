"""Converting between a paper's model and the `Tagger` that has the same layers.

The package builds and loads every tagger as a `Tagger`. One that is exactly a paper's model then becomes that class.
"""

from itertools import chain
from typing import Any

import torch
from tokenizers import Tokenizer

from codifica.models.configuration import TaggerConfig, nested
from codifica.models.encoders import OWN_ENCODERS, ExpertChain
from codifica.models.modeling_cantemist import MultiHeadModel, TwoExpertsModel
from codifica.models.modeling_meddoprof import JointModel
from codifica.models.tagger import Tagger

PAPER_CLASSES: dict[str, Any] = {cls.__name__: cls for cls in (MultiHeadModel, TwoExpertsModel, JointModel)}
#: A `Tagger`'s settings for layers that the papers' models lack.
_OTHER_LAYERS = ("crf", "sentences", "folded", "gate", "convolution", "reranker", "linker")


def paper_base(model: Any) -> Any:
    """Return the paper's class that a model's class is, or extends. It may be a checkpoint's copy."""
    return next(base for base in type(model).__mro__ if base.__name__ in PAPER_CLASSES)


def paper_class(tagger: Tagger) -> Any:
    """Return the paper's class that has exactly the tagger's layers, or None."""
    config, task, is_chain = tagger.config, tagger.task, isinstance(tagger.encoder, ExpertChain)
    experts = (tagger.encoder.first, tagger.encoder.second) if is_chain else (tagger.encoder,)
    has_other_layers = config.tags != "bio" or task.overlaps or any(getattr(config, name) for name in _OTHER_LAYERS)
    if has_other_layers or any(isinstance(expert, OWN_ENCODERS) for expert in experts):
        return None
    if config.code_heads == "axes" and not tagger.layers:
        return TwoExpertsModel if is_chain else MultiHeadModel
    is_joint = config.code_heads == "tree" and tagger.layers and task.scheme.name == "esco" and not is_chain
    return JointModel if is_joint else None


def as_paper_model(tagger: Tagger, model_class: Any) -> Any:
    model = _with_tensors_of(tagger, model_class, model_class.config_class.from_dict(_settings(tagger)))
    model.tokenizer, model.card = tagger.tokenizer, tagger.card
    return model


def as_tagger(model: Any, tokenizer: Tokenizer) -> Tagger:
    """Return a paper's model as a `Tagger`, without any linker."""
    tagger = _with_tensors_of(model, Tagger, TaggerConfig.from_dict(_settings(model) | {"linker": None}))
    tagger.set_tokenizer(tokenizer)
    return tagger


def _settings(model: Any) -> dict[str, Any]:
    return {name: value for name, value in nested(model.config).items() if name not in ("model_type", "architectures")}


def _with_tensors_of(source: Any, model_class: Any, config: Any) -> Any:
    """Build a model that shares every tensor with `source`, so that training either one trains both."""
    with torch.device("meta"):
        model = model_class(config)
    for name, tensor in chain(source.named_parameters(remove_duplicate=False), source.named_buffers()):
        owner, _, attribute = name.rpartition(".")
        setattr(model.get_submodule(owner), attribute, tensor)
    return model.train(source.training)
