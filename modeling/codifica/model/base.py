"""What every model class shares: a task, self-contained checkpoints, an identity, and `link`."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, ClassVar

import torch
from safetensors import SafetensorError
from transformers import PreTrainedModel
from transformers.utils import cached_file

from .configuration import FORMAT_VERSION, CodificaConfig
from .document import ScoredCode
from .errors import CodificaError
from .plain_card import plain_card
from .ranking import Ranking
from .task import Task
from .upload import upload
from .words import wording

#: Gives the local path of one of a model's own files.
Fetch = Callable[[str], Path]

CARD_FILE = "README.md"
_PLOT_FILE = "precision.svg"
_WEIGHT_FILE = "model.safetensors"
_ANSWER_SETTINGS = (
    "window",
    "context",
    "constrained",
    "valid_codes_only",
    "ranking",
    "span_floor",
    "suggest",
    "calibration",
    "snomed_labels",
)
_HUB_ARGUMENTS = ("cache_dir", "force_download", "local_files_only", "proxies", "revision", "subfolder", "token")


class CodificaModel(PreTrainedModel):
    """A model may hold others. All weights go in one file; each part's other files are named after its place."""

    config_class: ClassVar[Any] = CodificaConfig
    _supports_sdpa = True
    # Otherwise the Trainer takes the loss for a sum, and scales it wrongly under gradient accumulation.
    accepts_loss_kwargs = False
    _classes: ClassVar[dict[str, Any]] = {}

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if model_type := cls.config_class.model_type:
            cls._classes.setdefault(model_type, cls)

    def __init__(self, config: CodificaConfig) -> None:
        super().__init__(config)
        if config.task is None:
            raise CodificaError("the config has no task")
        self.task = Task.from_dict(config.task)
        #: The model card, which is saved as the checkpoint's README.
        self.card: str | None = None
        #: The card's plot, as SVG.
        self.plot: str | None = None
        self._digest: tuple[object, str] = (None, "")

    @classmethod
    def class_for(cls, config: Mapping[str, Any]) -> type["CodificaModel"]:
        version = config.get("format_version", FORMAT_VERSION)
        if version > FORMAT_VERSION:
            raise CodificaError(f"the checkpoint has format {version}, newer than {FORMAT_VERSION}; upgrade codifica")
        if config.get("model_type") not in cls._classes:
            raise CodificaError(f"not a codifica checkpoint (its model type is {config.get('model_type')!r})")
        return cls._classes[config["model_type"]]

    @classmethod
    def build_part(cls, config: Mapping[str, Any]) -> Any:
        part_class = cls.class_for(config)
        return part_class(part_class.config_class.from_dict(dict(config)))

    def link(self, terms: Sequence[str], top_k: int = 5, labels: Sequence[str | None] | None = None) -> Any:
        """The best codes of each bare term, as lists of `ScoredCode`. One string gives one list."""
        if isinstance(terms, str):
            return self.link([terms], top_k, [labels] if isinstance(labels, str) else labels)[0]
        if top_k < 1:
            raise CodificaError("top_k must be at least 1")
        queries = list(zip(terms, labels or [None] * len(terms), strict=True))
        distinct = [query for query in dict.fromkeys(queries) if wording(query[0])]
        with self.answering():
            rankings = dict(zip(distinct, self.rank_terms(distinct, top_k) if distinct else [], strict=True))
        return [[self.scored(*item) for item in rankings.get(query, [])[:top_k]] for query in queries]

    def rank_terms(self, queries: Sequence[tuple[str, str | None]], top_k: int) -> list[Ranking]:
        """The linker interface: the best codes of each term, given with its label where that is known."""
        raise NotImplementedError

    def annotate(self, texts: Any) -> Any:
        raise CodificaError(f"{self.config.name} is a linker: it codes bare terms but does not find mentions")

    def set_linker(self, linker: "CodificaModel | None") -> None:
        raise CodificaError(f"{self.config.name} is no tagger, so it cannot take another linker")

    def scored(self, code: str, score: float) -> ScoredCode:
        return ScoredCode(code, round(score, 6), isco_group=self.task.scheme.isco_group(code))

    @contextmanager
    def answering(self) -> Iterator[None]:
        """No dropout and no gradients."""
        was_training = self.training
        self.eval()
        try:
            with torch.no_grad():
                yield
        finally:
            self.train(was_training)

    @property
    def identity(self) -> str:
        """The name, and a digest of the weights as they are now and of the settings that change answers."""
        tensors = sorted(self.state_dict(keep_vars=True).items())
        state = [(tensor.data_ptr(), tensor._version) for _, tensor in tensors]
        if self._digest[0] != state:
            weights = hashlib.sha256()
            for _, tensor in tensors:
                weights.update(tensor.detach().float().cpu().contiguous().numpy())
            self._digest = (state, weights.hexdigest())
        settings = b"".join(part.answer_settings() for _, part in self._parts())
        return f"{self.config.name}@{hashlib.sha256(self._digest[1].encode() + settings).hexdigest()[:8]}"

    def train(self, mode: bool = True) -> Any:
        if mode:
            # Fused optimizers change weights without raising their version.
            self._digest = (None, "")
        return super().train(mode)

    def answer_settings(self) -> bytes:
        """What decides this part's answers besides its weights."""
        return json.dumps([getattr(self.config, name, None) for name in _ANSWER_SETTINGS]).encode()

    def write_files(self, place: Callable[[str], Path]) -> None:
        """Save what this part holds besides weights and config, each file at `place(name)`."""

    def read_files(self, fetch: Fetch) -> None:
        """Load what `write_files` saved."""

    def _parts(self) -> Iterator[tuple[str, "CodificaModel"]]:
        for name, module in self.named_modules(remove_duplicate=False):
            if isinstance(module, CodificaModel):
                yield f"{name}." if name else "", module

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = "AutoModel") -> None:
        """Nothing to do: `save_pretrained` always writes the code and the `auto_map`."""

    def save_pretrained(self, save_directory: str | os.PathLike[str], *args: Any, **kwargs: Any) -> None:
        """Write a folder that loads without codifica: weights, config, tokenizers, code and card."""
        folder = Path(save_directory)
        if kwargs.pop("push_to_hub", False):
            raise CodificaError("save the model, then call its push_to_hub, which uploads every file")
        self.config.auto_map = {
            "AutoConfig": f"modeling.{type(self.config).__name__}",
            "AutoModel": f"modeling.{type(self).__name__}",
        }
        self.config.custom_pipelines = {"clinical-coding": {"impl": "modeling.CodingPipeline", "pt": ["AutoModel"]}}
        weights = kwargs.pop("state_dict", None) or self.state_dict()
        super().save_pretrained(folder, *args, state_dict={k: _smallest(v) for k, v in weights.items()}, **kwargs)
        if not kwargs.get("is_main_process", True):
            return
        for path in folder.glob("*.safetensors"):
            # safetensors writes files that only their owner can read.
            shutil.copymode(folder / "config.json", path)
        for source in Path(__file__).parent.glob("[!_]*.py"):
            shutil.copyfile(source, folder / source.name)
        for prefix, part in self._parts():
            part.write_files(lambda name, prefix=prefix: folder / f"{prefix}{name}")  # type: ignore[misc]
        card = self.card or plain_card(self.config.name, self.task.name)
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
            raise CodificaError(f"{source}: the checkpoint lacks {_WEIGHT_FILE}, or it cannot be read") from error
        cls.class_for(model.config.to_dict())
        if report["mismatched_keys"]:
            raise CodificaError(f"{source}: the weights do not fit the config")
        if report["missing_keys"]:
            raise CodificaError(f"{source}: the weight file lacks {sorted(report['missing_keys'])[0]}")
        for prefix, part in model._parts():
            part.read_files(lambda name, prefix=prefix: fetch(prefix + name))
        for attribute, name in (("card", CARD_FILE), ("plot", _PLOT_FILE)):
            with suppress(CodificaError):
                setattr(model, attribute, fetch(name).read_text(encoding="utf-8"))
        return (model, report) if wants_report else model


def _smallest(tensor: torch.Tensor) -> torch.Tensor:
    """Half precision where that loses nothing, and a copy in any case: an ensemble may hold one model twice."""
    if tensor.dtype == torch.float32 and torch.equal(half := tensor.half(), tensor):
        return half
    return tensor.clone()
