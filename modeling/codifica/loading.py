"""Loading models with the installed code. A checkpoint's own copy of the code is never run."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from transformers.utils import logging

from codifica.locating import locate
from codifica.model.errors import CodificaError
from codifica.model.modeling import CodificaModel, Ensemble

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


def load(model: ModelSource = "cantemist", **hub_arguments: Any) -> Any:
    """A model by bundled name, folder or Hub id. `revision`, `token` and `cache_dir` are passed to the Hub."""
    source, config = locate(model, **hub_arguments)
    try:
        model_class = CodificaModel.class_for(config)
    except CodificaError as error:
        raise CodificaError(f"{source}: {error}") from None
    with quietly():
        return model_class.from_pretrained(source, **hub_arguments)


def ensemble(models: Iterable[ModelSource | CodificaModel], name: str = "ensemble") -> Ensemble:
    """A model that answers with the word-wise soft vote of the given ones, which may be ensembles themselves."""
    return Ensemble.of([model if isinstance(model, CodificaModel) else load(model) for model in models], name)
