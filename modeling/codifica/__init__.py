"""Find mentions in Spanish clinical text and give them codes.

The names in `__all__` are the public interface. Submodules are private and may change in any release.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from codifica.core import __version__ as __version__
from codifica.core.errors import log_to_standard_error as _log_to_standard_error

if TYPE_CHECKING:
    from codifica.batch.patients import primaries
    from codifica.core.errors import CodificaError
    from codifica.core.record import Document, Mention, ScoredCode, Tumour
    from codifica.hub.acceleration import accelerate
    from codifica.hub.host import Host
    from codifica.hub.loading import ensemble, load
    from codifica.models.modeling import Ensemble, Tagger, TaggerConfig
    from codifica.models.modeling_cantemist import MultiHeadConfig, MultiHeadModel, TwoExpertsConfig, TwoExpertsModel
    from codifica.models.modeling_meddoprof import JointConfig, JointModel
    from codifica.review.page import show
    from codifica.training.dataset import SpanF1, WindowCollator, WindowDataset
    from codifica.training.fitting import PushCheckpoints
    from codifica.training.run import train
    from codifica.training.taggers.building import new_tagger

__all__ = [
    "CodificaError",
    "Document",
    "Ensemble",
    "Host",
    "JointConfig",
    "JointModel",
    "Mention",
    "MultiHeadConfig",
    "MultiHeadModel",
    "PushCheckpoints",
    "ScoredCode",
    "SpanF1",
    "Tagger",
    "TaggerConfig",
    "Tumour",
    "TwoExpertsConfig",
    "TwoExpertsModel",
    "WindowCollator",
    "WindowDataset",
    "accelerate",
    "ensemble",
    "load",
    "new_tagger",
    "primaries",
    "show",
    "train",
]

# Imported on first use: torch takes seconds, and `codifica --help` and scoring do not need it.
_MODULES = {
    "hub.acceleration": ("accelerate",),
    "review.page": ("show",),
    "hub.loading": ("ensemble", "load"),
    "core.record": ("Document", "Mention", "ScoredCode", "Tumour"),
    "batch.patients": ("primaries",),
    "core.errors": ("CodificaError",),
    "hub.host": ("Host",),
    "models.modeling": ("Ensemble", "Tagger", "TaggerConfig"),
    "models.modeling_cantemist": ("MultiHeadConfig", "MultiHeadModel", "TwoExpertsConfig", "TwoExpertsModel"),
    "models.modeling_meddoprof": ("JointConfig", "JointModel"),
    "training.taggers.building": ("new_tagger",),
    "training.dataset": ("SpanF1", "WindowCollator", "WindowDataset"),
    "training.fitting": ("PushCheckpoints",),
    "training.run": ("train",),
}


_log_to_standard_error()


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"codifica.{module}"), name)
    raise AttributeError(f"module 'codifica' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
