"""Loading models with the installed code. A checkpoint's own copy of the code is never run."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from transformers.utils import logging

from codifica.core.errors import CodificaError
from codifica.core.local_rules import NO_LOCAL_RULES
from codifica.io.code_lists import find_terminology
from codifica.io.rules import read_rules
from codifica.models.modeling import CodificaModel, Ensemble
from codifica.runtime.locating import locate

ModelSource = str | os.PathLike[str]


@contextmanager
def quietly() -> Iterator[None]:
    """Without transformers' progress bars and load reports."""
    had_bars, verbosity = logging.is_progress_bar_enabled(), logging.get_verbosity()
    logging.disable_progress_bar()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()


def load(
    model: ModelSource = "cantemist",
    *,
    terminology: str | os.PathLike[str] | None = None,
    rules: str | os.PathLike[str] | None = None,
    **hub_arguments: Any,
) -> CodificaModel:
    """A model by bundled name, folder or Hub id. `revision`, `token` and `cache_dir` are passed to the Hub.

    Its codes get their descriptions from the `terminology` file or else from the stored official list, if there is one.
    `rules` is a file of further cues and headings.
    """
    loaded = load_checkpoint(model, **hub_arguments)
    loaded.terminology = find_terminology(Path(terminology) if terminology else None, loaded.task.scheme)
    loaded.rules = read_rules(Path(rules)) if rules else NO_LOCAL_RULES
    return loaded


def load_checkpoint(model: ModelSource, **hub_arguments: Any) -> CodificaModel:
    source, config = locate(model, **hub_arguments)
    try:
        model_class = CodificaModel.class_for(config)
    except CodificaError as error:
        raise CodificaError(f"{source}: {error}") from None
    with quietly():
        return model_class.from_pretrained(source, **hub_arguments)


def ensemble(models: Iterable[ModelSource | CodificaModel], name: str = "ensemble") -> Ensemble:
    """A model that predicts by the word-wise soft vote of the given ones, which may be ensembles themselves."""
    return Ensemble.of([model if isinstance(model, CodificaModel) else load(model) for model in models], name)
