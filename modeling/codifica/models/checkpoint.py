"""Saving and loading self-contained checkpoints, with a default model card."""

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
from codifica.models.tensors import fill_unsaved, smallest_weights

# MERGED What every model card has, and the card of a model that no recipe wrote one for, such as a plain `Trainer`'s.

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
#: Invented sentences for the Hub's widget, by task, and last a bare term for a linker.
_EXAMPLES = {
    "cantemist": [
        "Adenocarcinoma de pulmón con metástasis óseas.",
        "Sin datos de linfoma.",
        "melanoma nodular",
    ],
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


def write_default_card(config: Any, task: str) -> str:
    is_linker = config.model_type.endswith("linker")
    metadata = card_metadata(task, getattr(config, "base_models", None), is_linker)
    # Nothing recorded what it was trained on.
    metadata.pop("datasets", None)
    front = "\n".join(f"{name}: {json.dumps(value, ensure_ascii=False)}" for name, value in metadata.items())
    about = f"A codifica model for the task `{task}`. Its training data and its scores were not recorded."
    sections = {
        "Use": USAGE.format(call=LINK_CALL if is_linker else ANNOTATE_CALL),
        "Limits": LIMITS,
        "Citation": CITATIONS,
    }
    body = "".join(f"\n## {heading}\n\n{text}\n" for heading, text in sections.items())
    return f"---\n{front}\n---\n\n# {config.name}\n\n{about}\n{body}"


# MERGED Saving, loading and pushing self-contained checkpoints.

CARD_FILE, CODE_FILE = "README.md", "modeling.py"
_PLOT_FILE = "precision.svg"
_HUB_ARGUMENTS = ("cache_dir", "force_download", "local_files_only", "proxies", "revision", "subfolder", "token")


def package_module(name: str) -> Any:
    """Return a module that prediction does not need, or None in a checkpoint's copy of this code, which lacks it."""
    return import_module(f"codifica.{name}") if __package__ == "codifica.models" else None


class CheckpointModel(PreTrainedModel):
    """A model may hold others. All weights go in one file; each part's other files are named after its place."""

    config_class: ClassVar[Any] = CodificaConfig
    #: The package's own classes, by model type.
    _classes: ClassVar[dict[str, Any]] = {}
    _auto_classes: ClassVar[tuple[str, ...]] = ("AutoModel",)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        is_own = cls.__module__ == __name__ or cls.__module__.startswith("codifica.")
        if is_own and "config_class" in vars(cls):
            cls._classes[cls.config_class.model_type] = cls
        super().__init_subclass__(**kwargs)
        if not is_own:
            # This is what a checkpoint gets, though the file may be edited while the model trains.
            with suppress(OSError, TypeError):
                cls.source_code = Path(inspect.getfile(cls)).read_bytes()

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
    def own_class(cls) -> Any:
        """Return the package's class that this one is, or extends."""
        return next((base for base in cls.__mro__ if base in cls._classes.values()), cls)

    @property
    def subclass_name(self) -> str | None:
        """The name of its class, where a user wrote that."""
        return None if type(self) is self.own_class() else type(self).__name__

    @classmethod
    def class_for(cls, config: Mapping[str, Any]) -> type[Self]:
        known, [saved_as] = cls._classes.get(config.get("model_type", "")), config.get("architectures") or [None]
        if "format_version" in config and saved_as not in (None, *(own.__name__ for own in cls._classes.values())):
            raise CodificaError(
                f"its class is {saved_as}, which codifica does not have; load it with {saved_as}.from_pretrained, or "
                "run its own code with AutoModel.from_pretrained(..., trust_remote_code=True)"
            )
        if known is None:
            raise CodificaError(f"not a codifica checkpoint (its model type is {config.get('model_type')!r})")
        return known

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
            # By its methods, since a linker may be of another copy of these classes.
            if hasattr(module, "write_files"):
                yield f"{name}." if name else "", module

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = "AutoModel") -> None:
        """Nothing to do: `save_pretrained` always writes the code and the `auto_map`."""

    def _check_parts(self, parts: Iterable[tuple[str, Any]]) -> None:
        for _, part in parts:
            if part.subclass_name:
                raise CodificaError(
                    f"a {part.subclass_name} cannot be saved with other models, since only its own folder can hold its "
                    "code; save each one apart, and join them after loading"
                )

    def default_card(self) -> str:
        return write_default_card(self.config, self.config.task["name"])

    def save_pretrained(self, save_directory: str | os.PathLike[str], *args: Any, **kwargs: Any) -> None:
        """Write a folder that loads without codifica: weights, config, tokenizers, code and card."""
        folder = Path(save_directory)
        if kwargs.pop("push_to_hub", False):
            raise CodificaError("save the model, then call its push_to_hub, which uploads every file")
        self._check_parts(list(self._parts())[1:])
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
        """Return where the config's class and the model's class are, as `auto_map` names them."""
        if remote_code := package_module("hub.saving"):
            return remote_code.write_code(self, folder)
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
        if uploading := package_module("hub.pushing"):
            return uploading.upload(self, repo_id, private is not False, token, **kwargs)
        if find_spec("codifica") is None:
            raise CodificaError("push_to_hub needs codifica; or call save_pretrained, and run `hf upload --private`")
        with tempfile.TemporaryDirectory() as folder:
            self.save_pretrained(folder)
            return import_module("codifica").load(folder).push_to_hub(repo_id, private=private, token=token, **kwargs)

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Any:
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
        if (saved_as := model.config.architectures) and saved_as[0] not in [base.__name__ for base in cls.__mro__]:
            raise CodificaError(
                f"{source}: a {cls.__name__} cannot stand for this {saved_as[0]}; load it with that class"
            )
        if report["mismatched_keys"]:
            raise CodificaError(f"{source}: the weights do not fit the config")
        # A subclass may add layers to its base's weights.
        if report["missing_keys"] and not model.subclass_name:
            raise CodificaError(f"{source}: the weight file lacks {sorted(report['missing_keys'])[0]}")
        if model.subclass_name:
            fill_unsaved(model, report["missing_keys"])
        for prefix, part in model._parts():
            part.read_files(lambda name, prefix=prefix: fetch(prefix + name))
        for attribute, name in (("card", CARD_FILE), ("plot", _PLOT_FILE)):
            with suppress(CodificaError):
                setattr(model, attribute, fetch(name).read_text(encoding="utf-8"))
        model._stored_card = model.card
        return (model, report) if wants_report else model


if __package__ != "codifica.models":
    # transformers does not bind a checkpoint's module to its package, where `Dataset.map` looks for its classes.
    setattr(import_module(str(__package__)), Path(__file__).stem, sys.modules[__name__])
