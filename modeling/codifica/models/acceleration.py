"""Faster inference from a pretrained encoder on a CPU: int8 through ONNX Runtime, and a scout."""

from typing import Any, TypeVar

from codifica.core.errors import CodificaError
from codifica.models.base import CodificaModel, hosted
from codifica.models.base_tagger import BaseTagger
from codifica.models.int8_conversion import int8_encoder
from codifica.models.loading import as_model
from codifica.runtime.int8 import check_int8_device

Model = TypeVar("Model")


def accelerate(model: Model, *, int8: bool = False, scout: Any = None) -> Model:
    """Speed up a model's pretrained encoders in place, and return it. Neither change is saved with the model.

    A `scout` is a small model of the same task. It picks the passages that the large encoders read.
    """
    if not int8 and scout is None:
        return model
    if not isinstance(whole := hosted(model), CodificaModel):
        raise CodificaError("accelerate changes a model in place, so load it with codifica.load, not as remote code")
    if int8:
        check_int8_device(whole.device.type)
    taggers = [part for part in whole.modules() if isinstance(part, BaseTagger) and not part.is_compact]
    if not taggers:
        raise CodificaError(f"{whole.config.name} has no pretrained encoder, so int8 and a scout would gain nothing")
    scouting = None if scout is None else as_model(scout)
    for tagger in taggers:
        if scouting is not None:
            tagger.set_scout(scouting)
        if int8 and tagger.subclass_name:
            raise CodificaError(f"int8 replaces the encoder, which a {tagger.subclass_name} may use in its own way")
        if int8:
            tagger.set_int8_encoder(int8_encoder(tagger))
    return model
