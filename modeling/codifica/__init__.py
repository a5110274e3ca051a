"""Find mentions in Spanish clinical text and give them codes.

The names in `__all__` are the public interface. Submodules are private and may change in any release.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from codifica.core.logs import log_to_standard_error as _log_to_standard_error

if TYPE_CHECKING:
    from codifica.batch.patients import primaries
    from codifica.core.errors import CodificaError
    from codifica.core.record import Document, Mention, ScoredCode, Tumour
    from codifica.models.acceleration import accelerate
    from codifica.models.host import Host
    from codifica.models.loading import ensemble, load
    from codifica.models.modeling import Ensemble, Tagger, TaggerConfig
    from codifica.models.modeling_cantemist import MultiHeadConfig, MultiHeadModel, TwoExpertsConfig, TwoExpertsModel
    from codifica.models.modeling_meddoprof import JointConfig, JointModel
    from codifica.review.page import show
    from codifica.training.building import new_tagger
    from codifica.training.collator import WindowCollator
    from codifica.training.dataset import WindowDataset
    from codifica.training.hub_pushes import PushCheckpoints
    from codifica.training.metrics import SpanF1
    from codifica.training.run import train

__version__ = "1.1.0"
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
    "models.acceleration": ("accelerate",),
    "review.page": ("show",),
    "models.loading": ("ensemble", "load"),
    "core.record": ("Document", "Mention", "ScoredCode", "Tumour"),
    "batch.patients": ("primaries",),
    "core.errors": ("CodificaError",),
    "models.host": ("Host",),
    "models.modeling": ("Ensemble", "Tagger", "TaggerConfig"),
    "models.modeling_cantemist": ("MultiHeadConfig", "MultiHeadModel", "TwoExpertsConfig", "TwoExpertsModel"),
    "models.modeling_meddoprof": ("JointConfig", "JointModel"),
    "training.building": ("new_tagger",),
    "training.collator": ("WindowCollator",),
    "training.dataset": ("WindowDataset",),
    "training.hub_pushes": ("PushCheckpoints",),
    "training.metrics": ("SpanF1",),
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
