"""Find mentions in Spanish clinical text and give them codes.

The names in `__all__` are the public interface. Submodules are private and may change in any release.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from codifica.core import __version__ as __version__
from codifica.core.errors import log_to_standard_error as _log_to_standard_error

#: The public names, by module. Each is imported on first use: torch takes seconds, and most commands do not need it.
_PUBLIC_NAMES = {
    "batch.link": ("link",),
    "batch.patients": ("primaries",),
    "batch.report": ("report",),
    "core.errors": ("CodificaError",),
    "core.record": ("Document", "Mention", "ScoredCode", "Tumour"),
    "hub.acceleration": ("accelerate",),
    "hub.host": ("Host",),
    "hub.loading": ("ensemble", "load"),
    "models.modeling": ("Ensemble", "Tagger", "TaggerConfig"),
    "models.modeling_cantemist": ("MultiHeadConfig", "MultiHeadModel", "TwoExpertsConfig", "TwoExpertsModel"),
    "models.modeling_meddoprof": ("JointConfig", "JointModel"),
    "review.page": ("show",),
    "training.archive.run": ("train_registry",),
    "training.dataset": ("SpanF1", "WindowCollator", "WindowDataset"),
    "training.fitting": ("PushCheckpoints",),
    "training.run": ("train",),
    "training.taggers.training": ("new_tagger",),
}

if TYPE_CHECKING:
    from codifica.batch.link import link as link
    from codifica.batch.patients import primaries as primaries
    from codifica.batch.report import report as report
    from codifica.core.errors import CodificaError as CodificaError
    from codifica.core.record import Document as Document
    from codifica.core.record import Mention as Mention
    from codifica.core.record import ScoredCode as ScoredCode
    from codifica.core.record import Tumour as Tumour
    from codifica.hub.acceleration import accelerate as accelerate
    from codifica.hub.host import Host as Host
    from codifica.hub.loading import ensemble as ensemble
    from codifica.hub.loading import load as load
    from codifica.models.modeling import Ensemble as Ensemble
    from codifica.models.modeling import Tagger as Tagger
    from codifica.models.modeling import TaggerConfig as TaggerConfig
    from codifica.models.modeling_cantemist import MultiHeadConfig as MultiHeadConfig
    from codifica.models.modeling_cantemist import MultiHeadModel as MultiHeadModel
    from codifica.models.modeling_cantemist import TwoExpertsConfig as TwoExpertsConfig
    from codifica.models.modeling_cantemist import TwoExpertsModel as TwoExpertsModel
    from codifica.models.modeling_meddoprof import JointConfig as JointConfig
    from codifica.models.modeling_meddoprof import JointModel as JointModel
    from codifica.review.page import show as show
    from codifica.training.archive.run import train_registry as train_registry
    from codifica.training.dataset import SpanF1 as SpanF1
    from codifica.training.dataset import WindowCollator as WindowCollator
    from codifica.training.dataset import WindowDataset as WindowDataset
    from codifica.training.fitting import PushCheckpoints as PushCheckpoints
    from codifica.training.run import train as train
    from codifica.training.taggers.training import new_tagger as new_tagger
else:
    # Type checkers cannot read a computed `__all__`, and would take every name for private.
    __all__ = sorted(name for names in _PUBLIC_NAMES.values() for name in names)

_log_to_standard_error()


def __getattr__(name: str) -> Any:
    for module, names in _PUBLIC_NAMES.items():
        if name in names:
            return getattr(import_module(f"codifica.{module}"), name)
    raise AttributeError(f"module 'codifica' has no attribute {name!r}")


def __dir__() -> list[str]:
    return globals()["__all__"]
