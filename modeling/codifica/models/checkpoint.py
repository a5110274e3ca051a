"""Saving, loading and pushing self-contained checkpoints, and the text that every model card has."""

import inspect
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar, Self

from safetensors import SafetensorError
from transformers import PreTrainedModel
from transformers.utils import cached_file

from codifica.compact.checkpoint import CONFIG_FILE, WEIGHT_FILE, Fetch, check_format
from codifica.core.errors import CodificaError
from codifica.models.configuration import CodificaConfig
from codifica.models.modeling_cantemist import fill_unsaved
from codifica.models.tensors import smallest_weights

CARD_FILE, CODE_FILE = "README.md", "modeling.py"
_PLOT_FILE = "precision.svg"
_HUB_ARGUMENTS = ("cache_dir", "force_download", "local_files_only", "proxies", "revision", "subfolder", "token")

LIMITS = """\
- Codes are suggestions for a person to review, not a diagnosis or a registry's final word.
- Published case reports are not hospital records. Measure a model on your own notes before you rely on it.
- It reads Spanish. `negated`, `uncertain` and `family` come from cue rules, which miss some phrasings.
- A model trained on patient notes can hold their words in its vocabulary. Keep such a model private."""

USAGE = """\
```python
from transformers import AutoModel

model = AutoModel.from_pretrained("FOLDER_OR_REPOSITORY", trust_remote_code=True)
{call}
```

With codifica installed, `codifica.load("FOLDER_OR_REPOSITORY")` gives the same model and runs no remote code."""
ANNOTATE_CALL = 'print(model.annotate("Albañil de 58 años con un linfoma.").to_dict())'
LINK_CALL = 'print(model.link(["albañil"], top_k=5))'
CITATIONS = """\
The models of Vicomtech's two papers, which codifica implements, are cited as:

```bibtex
@inproceedings{garcia-pablos2020cantemist,
  author    = {Garc{\\'i}a-Pablos, Aitor and Perez, Naiara and Cuadros, Montse},
  title     = {Vicomtech at {CANTEMIST} 2020},
  booktitle = {Proceedings of the Iberian Languages Evaluation Forum (IberLEF 2020)},
  series    = {CEUR Workshop Proceedings},
  volume    = {2664},
  pages     = {489--498},
  year      = {2020}
}

@inproceedings{zotova2021meddoprof,
  author    = {Zotova, Elena and Garc{\\'i}a-Pablos, Aitor and Cuadros, Montse},
  title     = {Vicomtech at {MEDDOPROF}: Automatic Information Extraction and Disambiguation in Clinical Text},
  booktitle = {Proceedings of the Iberian Languages Evaluation Forum (IberLEF 2021)},
  series    = {CEUR Workshop Proceedings},
  volume    = {2943},
  year      = {2021}
}
```"""
#: Invented inputs for the Hub's widget, by task. The last of each is a bare term, for a linker.
_EXAMPLES = {
    "cantemist": ["Adenocarcinoma de pulmón con metástasis óseas.", "Sin datos de linfoma.", "melanoma nodular"],
    "meddoprof": ["Varón de 58 años, albañil de profesión, que consulta por tos.", "Su hija es enfermera.", "albañil"],
}


def card_metadata(task: str | None, base_models: Sequence[str] | None, is_linker: bool) -> dict[str, Any]:
    """Return what every card's front matter has. A task that is no shared task has no dataset or examples to name."""
    examples = _EXAMPLES.get(task or "", [])
    metadata = {
        "language": ["es"],
        "license": "other",
        "library_name": "transformers",
        "pipeline_tag": "text-classification" if is_linker else "token-classification",
        "tags": ["codifica", "clinical", "custom_code"],
        "datasets": [task] if examples else [],
        "base_model": list(base_models or ()),
        "widget": [{"text": text} for text in (examples[-1:] if is_linker else examples[:-1])],
    }
    return {name: value for name, value in metadata.items() if value}


def package_module(name: str) -> Any:
    """Return a module that prediction does not need, or None in a checkpoint's copy of this code, which lacks it."""
    return import_module(f"codifica.{name}") if __package__ == "codifica.models" else None


class CheckpointModel(PreTrainedModel):
    """A model whose saved folder holds its code too.

    Its *parts* are itself and the models that it holds, such as a linker or an ensemble's members. All their weights go
    in one file. A part's other files have its path in the model as a prefix, as in `members.1.tokenizer.json`.
    """

    config_class: ClassVar[Any] = CodificaConfig
    #: The package's own classes, by model type.
    _classes: ClassVar[dict[str, Any]] = {}
    _auto_classes: ClassVar[tuple[str, ...]] = ("AutoModel",)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        is_in_package = cls.__module__ == __name__ or cls.__module__.startswith("codifica.")
        if is_in_package and "config_class" in vars(cls):
            cls._classes[cls.config_class.model_type] = cls
        super().__init_subclass__(**kwargs)
        if not is_in_package:
            # A checkpoint gets the file as it was imported, even if it is edited while the model trains.
            with suppress(OSError, TypeError):
                cls.source_code = Path(inspect.getfile(cls)).read_bytes()

    def __init__(self, config: CodificaConfig) -> None:
        super().__init__(config)
        #: The model card, which is saved as the checkpoint's README.
        self.card: str | None = None
        #: The card's plot, as SVG.
        self.plot: str | None = None
        self._loaded_card: str | None = None

    def train(self, mode: bool = True) -> Self:
        if mode and self.card == self._loaded_card:
            # Training changes the weights, so the card's scores will no longer hold.
            self.card = self.plot = None
        return super().train(mode)

    @classmethod
    def package_class(cls) -> Any:
        """Return the package's class that this one is, or extends."""
        return next((base for base in cls.__mro__ if base in cls._classes.values()), cls)

    @property
    def subclass_name(self) -> str | None:
        """The name of the model's class if a user wrote that class, and otherwise None."""
        return None if type(self) is self.package_class() else type(self).__name__

    @classmethod
    def class_for(cls, config: Mapping[str, Any]) -> type[Self]:
        """Return the package's class for a stored config, and refuse the config of a user's subclass."""
        [saved_as] = config.get("architectures") or [None]
        if "format_version" in config and saved_as not in (None, *(known.__name__ for known in cls._classes.values())):
            raise CodificaError(
                f"its class is {saved_as}, which codifica does not have; load it with {saved_as}.from_pretrained, or "
                "run its own code with AutoModel.from_pretrained(..., trust_remote_code=True)"
            )
        if config.get("model_type") not in cls._classes:
            raise CodificaError(f"not a codifica checkpoint (its model type is {config.get('model_type')!r})")
        return cls._classes[config["model_type"]]

    @classmethod
    def build_part(cls, config: Mapping[str, Any]) -> Any:
        """Build a linker or a member, with fresh weights, from its stored config."""
        part_class = cls.class_for(config)
        return part_class(part_class.config_class.from_dict(dict(config)))

    def write_files(self, place: Callable[[str], Path]) -> None:
        """Save what this part holds besides weights and config, each file at `place(name)`."""

    def read_files(self, fetch: Fetch) -> None:
        """Load what `write_files` saved."""

    def _parts(self) -> Iterator[tuple[str, Any]]:
        """Yield each part with the prefix of its files, starting with this model."""
        for name, module in self.named_modules(remove_duplicate=False):
            # `isinstance` would miss a linker that was loaded with a checkpoint's copy of these classes.
            if hasattr(module, "write_files"):
                yield f"{name}." if name else "", module

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = "AutoModel") -> None:
        """Do nothing, since `save_pretrained` always writes the code and the `auto_map`."""

    def _refuse_subclasses(self, parts: Iterable[tuple[str, Any]]) -> None:
        for _, part in parts:
            if part.subclass_name:
                raise CodificaError(
                    f"a {part.subclass_name} cannot be saved with other models, since only its own folder can hold its "
                    "code; save each one apart, and join them after loading"
                )

    def default_card(self) -> str:
        """Return the card of a model that no recipe wrote one for, such as a plain `Trainer`'s."""
        task, is_linker = self.config.task["name"], self.config.model_type.endswith("linker")
        metadata = card_metadata(task, self.config.base_models, is_linker)
        # Nothing recorded what it was trained on.
        metadata.pop("datasets", None)
        front = "\n".join(f"{name}: {json.dumps(value, ensure_ascii=False)}" for name, value in metadata.items())
        about = f"A codifica model for the task `{task}`. Its training data and its scores were not recorded."
        usage = USAGE.format(call=LINK_CALL if is_linker else ANNOTATE_CALL)
        body = f"## Use\n\n{usage}\n\n## Limits\n\n{LIMITS}\n\n## Citation\n\n{CITATIONS}"
        return f"---\n{front}\n---\n\n# {self.config.name}\n\n{about}\n\n{body}\n"

    def save_pretrained(self, save_directory: str | os.PathLike[str], *args: Any, **kwargs: Any) -> None:
        """Write a folder that loads without codifica: weights, config, tokenizers, code and card."""
        folder = Path(save_directory)
        if kwargs.pop("push_to_hub", False):
            raise CodificaError("save the model, then call its push_to_hub, which uploads every file")
        self._refuse_subclasses(list(self._parts())[1:])
        if not kwargs.get("is_main_process", True):
            return
        folder.mkdir(parents=True, exist_ok=True)
        config_class, model_class = self._write_code(folder)
        self.config.auto_map = {"AutoConfig": config_class, **dict.fromkeys(self._auto_classes, model_class)}
        self.config.custom_pipelines = {"clinical-coding": {"impl": "modeling.CodingPipeline", "pt": ["AutoModel"]}}
        weights = smallest_weights(kwargs.pop("state_dict", None) or self.state_dict())
        super().save_pretrained(folder, *args, state_dict=weights, **kwargs)
        for path in folder.glob("*.safetensors"):
            # safetensors writes files that only their owner can read.
            shutil.copymode(folder / CONFIG_FILE, path)
        for prefix, part in self._parts():
            part.write_files(lambda name, prefix=prefix: folder / f"{prefix}{name}")
        (folder / CARD_FILE).write_text(self.card or self.default_card(), encoding="utf-8", newline="\n")
        self._write_plot(folder)

    def _write_code(self, folder: Path) -> tuple[str, str]:
        """Write the code, and return the config's class and the model's class as `auto_map` names them."""
        if saving := package_module("hub.saving"):
            return saving.write_code(self, folder)
        if self.subclass_name or any(part.config.model_type not in self._classes for _, part in self._parts()):
            raise CodificaError("a checkpoint's own code can save only what it loaded; start from codifica.load")
        (folder / CODE_FILE).write_bytes(Path(__file__).read_bytes())
        return f"modeling.{self.config_class.__name__}", f"modeling.{type(self).__name__}"

    def _write_plot(self, folder: Path) -> None:
        if self.plot:
            (folder / _PLOT_FILE).write_text(self.plot, encoding="utf-8", newline="\n")

    def push_to_hub(
        self, repo_id: str, *, private: bool | None = None, token: str | bool | None = None, **kwargs: Any
    ) -> Any:
        """Upload a complete repository, which is private unless `private=False`.

        `tags` are added to the card, and other `kwargs` go to `upload_folder`.
        """
        if pushing := package_module("hub.pushing"):
            return pushing.upload(self, repo_id, private is not False, token, **kwargs)
        if find_spec("codifica") is None:
            raise CodificaError("push_to_hub needs codifica; or call save_pretrained, and run `hf upload --private`")
        # A checkpoint's copy of this code outlives releases, so it calls only the package's public interface.
        with tempfile.TemporaryDirectory() as folder:
            self.save_pretrained(folder)
            return import_module("codifica").load(folder).push_to_hub(repo_id, private=private, token=token, **kwargs)

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Any:
        """Load the model with its parts' files and its card. Refuse damaged weights, and those of another class."""
        source = os.fspath(pretrained_model_name_or_path)
        hub_arguments = {name: kwargs[name] for name in _HUB_ARGUMENTS if name in kwargs}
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
        saved_as = (model.config.architectures or [cls.__name__])[0]
        if saved_as not in [base.__name__ for base in cls.__mro__]:
            raise CodificaError(f"{source}: a {cls.__name__} cannot stand for this {saved_as}; load it with that class")
        if report["mismatched_keys"]:
            raise CodificaError(f"{source}: the weights do not fit the config")
        if model.subclass_name:
            # A subclass may add layers to its base's weights.
            fill_unsaved(model, report["missing_keys"])
        elif report["missing_keys"]:
            raise CodificaError(f"{source}: the weight file lacks {min(report['missing_keys'])}")
        for prefix, part in model._parts():
            part.read_files(lambda name, prefix=prefix: fetch(prefix + name))
        for attribute, name in (("card", CARD_FILE), ("plot", _PLOT_FILE)):
            with suppress(CodificaError):
                setattr(model, attribute, fetch(name).read_text(encoding="utf-8"))
        model._loaded_card = model.card
        return (model, report) if wants_report else model


if __package__ != "codifica.models":
    # transformers does not bind a checkpoint's module to its package, where `Dataset.map` looks for its classes.
    setattr(import_module(str(__package__)), Path(__file__).stem, sys.modules[__name__])
