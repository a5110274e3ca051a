"""Loading models with the installed code. A checkpoint's own copy of the code is never run."""

import inspect
import logging
import os
import tempfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from codifica.compact.checkpoint import fetch_file, locate
from codifica.core.errors import CodificaError
from codifica.core.task import NO_LOCAL_RULES
from codifica.hub.encoders import build_semantic_linker
from codifica.hub.host import Host, as_paper_host, unhosted
from codifica.io.lists.local_rules import read_rules, read_terms
from codifica.io.lists.terminology import find_terminology
from codifica.models.base import CodificaModel, hosted
from codifica.models.modeling import Ensemble
from codifica.models.tensors import quietly

logger = logging.getLogger(__name__)

ModelSource = str | os.PathLike[str]


def load(
    model: ModelSource = "cantemist",
    *,
    terminology: str | os.PathLike[str] | None = None,
    rules: str | os.PathLike[str] | None = None,
    terms: str | os.PathLike[str] | None = None,
    **hub_arguments: Any,
) -> Any:
    """Load a model by bundled name, folder or Hub id. `revision`, `token` and `cache_dir` are passed to the Hub.

    Its codes get their descriptions from the `terminology` file or else from the stored official list, if there is one.
    `rules` is a file of further cues and headings, and `terms` a table of wordings and codes that win over the model.
    """
    loaded = load_checkpoint(model, **hub_arguments)
    loaded.terminology = find_terminology(Path(terminology) if terminology else None, loaded.task.scheme)
    loaded.rules = read_rules(Path(rules)) if rules else NO_LOCAL_RULES
    if terms:
        loaded.rules = replace(loaded.rules, terms=read_terms(Path(terms), loaded.task))
    return unhosted(loaded)


def load_checkpoint(model: ModelSource, **hub_arguments: Any) -> CodificaModel:
    """Load a model as the package works with it. One of the papers' models comes in its `Host`."""
    loaded = as_paper_host(load_general(model, **hub_arguments))
    if isinstance(loaded, Host):
        installed = Path(inspect.getfile(type(loaded.model)))
        shipped = fetch_file(locate(model, **hub_arguments)[0], installed.name, **hub_arguments)
        if shipped and shipped.read_bytes() != installed.read_bytes():
            logger.warning(
                f"{model}: its {installed.name} is not the installed one, which is the one that runs. If that file "
                "was edited, load the model with AutoModel.from_pretrained(..., trust_remote_code=True)."
            )
    return loaded


def load_general(model: ModelSource, **hub_arguments: Any) -> CodificaModel:
    """Load a model, as a `Tagger` even if it is one of the papers'."""
    source, config = locate(model, **hub_arguments)
    try:
        model_class = CodificaModel.class_for(config)
    except CodificaError as error:
        raise CodificaError(f"{source}: {error}") from None
    with quietly():
        return model_class.from_pretrained(source, **hub_arguments)


def ensemble(models: Iterable[Any], name: str = "ensemble") -> Ensemble:
    """Return a model that predicts by the word-wise soft vote of the given ones, which may be ensembles too."""
    return Ensemble.from_members([*map(as_model, models)], name)


def as_model(model: Any) -> CodificaModel:
    """Return a model, or its name or folder, as an object of the installed classes. Remote code is loaded again."""
    if isinstance(model, str | os.PathLike):
        model = load(model)
    if isinstance(hosted(model), CodificaModel):
        return hosted(model)
    if not hasattr(model, "annotate"):
        raise CodificaError(f"expected a codifica model or its folder, not {type(model).__name__}")
    with tempfile.TemporaryDirectory() as folder, quietly():
        model.save_pretrained(folder)
        return hosted(load(folder)).to(model.device)


def named_linker(name: str, tagger: CodificaModel, sentence_encoder: str) -> CodificaModel | None:
    """Return the linker that `--linker` names, or None for the tagger's own code heads."""
    if name == "heads":
        return None
    if name in ("semantic", "semantic-separate"):
        separate = name != "semantic"
        return build_semantic_linker(sentence_encoder, separate, tagger.task, tagger.terminology, name, tagger.device)
    other = load_checkpoint(name)
    return getattr(other, "linker", None) or other
