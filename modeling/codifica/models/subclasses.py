"""Saving the code of a user's subclass with its checkpoint, so that `trust_remote_code` loads it as itself."""

import inspect
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from transformers.dynamic_module_utils import get_relative_import_files

from codifica.core.logs import warn_once


def save_classes(model: Any, folder: Path, written: Mapping[type, str]) -> tuple[str, str]:
    """Copy the files that define a model's config and class, and return the two as `auto_map` names them.

    `written` gives the module of each class whose code the folder already has.
    """
    # A model's class keeps its file as it was imported, since that is the code that was trained.
    imported = {
        Path(inspect.getfile(cls)): vars(cls)["source_code"]
        for cls in type(model).__mro__[::-1]
        if vars(cls).get("source_code")
    }
    places, copied = [], set[Path]()
    for own_class in (type(model.config), type(model)):
        cls = next(base for base in own_class.__mro__ if base in written or _is_importable(base))
        if cls is not own_class:
            cause = "it is defined in a notebook, a function or the running script"
            remedy = f"Define it in a module, or load the folder with {type(model).__name__}.from_pretrained"
            warn_once(f"the code of {own_class.__name__} is not saved, because {cause}. {remedy}.")
        file = Path(inspect.getfile(cls))
        module = written.get(cls) or (f"own_{file.stem}" if file.stem in written.values() else file.stem)
        for path in () if cls in written else (*map(Path, get_relative_import_files(file)), file):
            (folder / (f"{module}.py" if path == file else path.name)).write_bytes(
                imported.get(path) or path.read_bytes()
            )
            copied.add(path)
        places.append([module, cls.__name__])
    for base in type(model).__mro__:
        is_users = base not in written and _is_importable(base) and not base.__module__.startswith("codifica.")
        if is_users and vars(base).get("source_code") and Path(inspect.getfile(base)) not in copied:
            effect = f"the checkpoint loads only where {base.__module__} can be imported"
            warn_once(f"the code of {base.__name__} is not saved, because it is not imported relatively; {effect}")
    if places[0][0] != places[1][0]:
        # transformers remembers one model class for each config class that it has loaded. Loaded through this file,
        # the config is a new class whenever the model is.
        imports = "".join(f"from .{module} import {name}\n" for module, name in places)
        places[0][0] = f"configuration_of_{places[1][0]}"
        (folder / f"{places[0][0]}.py").write_bytes(imports.encode())
    return ".".join(places[0]), ".".join(places[1])


def _is_importable(cls: type) -> bool:
    """Importing the running script would run it again, and a notebook is no module at all."""
    has_file = getattr(sys.modules.get(cls.__module__), "__file__", None)
    return bool(has_file) and cls.__module__ != "__main__" and cls.__qualname__ == cls.__name__
