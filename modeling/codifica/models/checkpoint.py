"""Saving, loading and pushing self-contained checkpoints."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from safetensors import SafetensorError
from transformers import PreTrainedModel
from transformers.utils import cached_file

from codifica.core.errors import CodificaError
from codifica.models.configuration import CodificaConfig
from codifica.models.default_card import default_card
from codifica.models.remote_code import CODE_FILE, remote_code
from codifica.models.upload import upload
from codifica.runtime.checkpoint import CONFIG_FILE, WEIGHT_FILE, Fetch, check_format

CARD_FILE = "README.md"
_PLOT_FILE = "precision.svg"
_HUB_ARGUMENTS = ("cache_dir", "force_download", "local_files_only", "proxies", "revision", "subfolder", "token")


class CheckpointModel(PreTrainedModel):
    """A model may hold others. All weights go in one file; each part's other files are named after its place."""

    config_class: ClassVar[Any] = CodificaConfig
    _classes: ClassVar[dict[str, Any]] = {}
    _auto_classes: ClassVar[tuple[str, ...]] = ("AutoModel",)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if model_type := cls.config_class.model_type:
            cls._classes.setdefault(model_type, cls)

    def __init__(self, config: CodificaConfig) -> None:
        super().__init__(config)
        #: The model card, which is saved as the checkpoint's README.
        self.card: str | None = None
        #: The card's plot, as SVG.
        self.plot: str | None = None
        self._stored_card: str | None = None

    def train(self, mode: bool = True) -> Self:
        if mode and self.card == self._stored_card:
            # Its scores will not be those of the weights that come of training.
            self.card = self.plot = None
        return super().train(mode)

    @classmethod
    def class_for(cls, config: Mapping[str, Any]) -> type[Self]:
        if config.get("model_type") not in cls._classes:
            raise CodificaError(f"not a codifica checkpoint (its model type is {config.get('model_type')!r})")
        return cls._classes[config["model_type"]]

    @classmethod
    def build_part(cls, config: Mapping[str, Any]) -> Any:
        part_class = cls.class_for(config)
        return part_class(part_class.config_class.from_dict(dict(config)))

    def write_files(self, place: Callable[[str], Path]) -> None:
        """Save what this part holds besides weights and config, each file at `place(name)`."""

    def read_files(self, fetch: Fetch) -> None:
        """Load what `write_files` saved."""

    def _parts(self) -> Iterator[tuple[str, Any]]:
        for name, module in self.named_modules(remove_duplicate=False):
            if isinstance(module, CheckpointModel):
                yield f"{name}." if name else "", module

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = "AutoModel") -> None:
        """Nothing to do: `save_pretrained` always writes the code and the `auto_map`."""

    def save_pretrained(self, save_directory: str | os.PathLike[str], *args: Any, **kwargs: Any) -> None:
        """Write a folder that loads without codifica: weights, config, tokenizers, code and card."""
        folder = Path(save_directory)
        if kwargs.pop("push_to_hub", False):
            raise CodificaError("save the model, then call its push_to_hub, which uploads every file")
        # Not `type(self)`: a user's subclass is not in the code that is saved.
        known = self.class_for({"model_type": self.config.model_type})
        self.config.auto_map = {
            "AutoConfig": f"modeling.{known.config_class.__name__}",
            **dict.fromkeys(self._auto_classes, f"modeling.{known.__name__}"),
        }
        self.config.custom_pipelines = {"clinical-coding": {"impl": "modeling.CodingPipeline", "pt": ["AutoModel"]}}
        weights = kwargs.pop("state_dict", None) or self.state_dict()
        super().save_pretrained(folder, *args, state_dict={k: _smallest(v) for k, v in weights.items()}, **kwargs)
        if not kwargs.get("is_main_process", True):
            return
        for path in folder.glob("*.safetensors"):
            # safetensors writes files that only their owner can read.
            shutil.copymode(folder / CONFIG_FILE, path)
        (folder / CODE_FILE).write_text(remote_code(), encoding="utf-8", newline="\n")
        for prefix, part in self._parts():
            part.write_files(lambda name, prefix=prefix: folder / f"{prefix}{name}")
        card = self.card or default_card(self.config.name, self.task.name)
        (folder / CARD_FILE).write_text(card, encoding="utf-8", newline="\n")
        if self.plot:
            (folder / _PLOT_FILE).write_text(self.plot, encoding="utf-8", newline="\n")

    def push_to_hub(
        self, repo_id: str, *, private: bool | None = None, token: str | bool | None = None, **kwargs: Any
    ) -> Any:
        """Upload a complete repository, which is private unless `private=False`. `kwargs` go to `upload_folder`."""
        with tempfile.TemporaryDirectory() as folder:
            self.save_pretrained(folder)
            return upload(Path(folder), repo_id, private is not False, token, **kwargs)

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Any:
        source = os.fspath(pretrained_model_name_or_path)
        hub_arguments = {name: kwargs[name] for name in _HUB_ARGUMENTS if name in kwargs}
        with suppress(OSError):
            # `Tagger.from_pretrained` opens the checkpoints of its subclasses too.
            stored = cls._classes.get(
                cls.config_class.get_config_dict(source, **hub_arguments)[0].get("model_type"), cls
            )
            cls = stored if issubclass(stored, cls) else cls
        wants_report = kwargs.pop("output_loading_info", False)

        def fetch(name: str) -> Path:
            try:
                return Path(str(cached_file(source, name, **hub_arguments)))
            except OSError as error:
                raise CodificaError(f"{source}: the checkpoint lacks {name}") from error

        try:
            kwargs |= {"output_loading_info": True, "use_safetensors": True, "ignore_mismatched_sizes": True}
            model, report = super().from_pretrained(source, *args, **kwargs)
        except SafetensorError as error:
            raise CodificaError(f"{source}: the weight file is damaged or cut short ({error})") from error
        except OSError as error:
            raise CodificaError(f"{source}: the checkpoint lacks {WEIGHT_FILE}, or it cannot be read") from error
        check_format(vars(model.config), source)
        if report["mismatched_keys"]:
            raise CodificaError(f"{source}: the weights do not fit the config")
        if report["missing_keys"]:
            raise CodificaError(f"{source}: the weight file lacks {sorted(report['missing_keys'])[0]}")
        for prefix, part in model._parts():
            part.read_files(lambda name, prefix=prefix: fetch(prefix + name))
        for attribute, name in (("card", CARD_FILE), ("plot", _PLOT_FILE)):
            with suppress(CodificaError):
                setattr(model, attribute, fetch(name).read_text(encoding="utf-8"))
        model._stored_card = model.card
        return (model, report) if wants_report else model


def _smallest(tensor: torch.Tensor) -> torch.Tensor:
    """Half precision where that loses nothing, and a copy in any case: an ensemble may hold one model twice."""
    if tensor.dtype == torch.float32 and torch.equal(half := tensor.half(), tensor):
        return half
    return tensor.clone()
