"""Writing the code that a checkpoint needs into its folder, so that it loads where codifica is not installed."""

import inspect
import json
import re
import sys
from collections.abc import Iterable, Mapping
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from transformers.dynamic_module_utils import get_relative_import_files

from codifica.core.errors import warn_once
from codifica.core.resources import resource_text
from codifica.models.checkpoint import CODE_FILE

# MERGED Saving the code of a user's subclass with its checkpoint, so that `trust_remote_code` loads it as itself.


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


# MERGED Writing the code that a checkpoint needs into its folder, for all but the papers' models, whose source is that code.
# MERGED It is one file, because transformers warns about each file of remote code that it downloads. The modules that the
# MERGED checkpoint's own classes import are joined, each after those that it needs, so no two of them may define the same name.

_IMPORT = re.compile(r"^from codifica\.([\w.]+) import (?:\([^)]*\)|.*)\n", re.MULTILINE)
_RESOURCE = re.compile(r'read_resource\("([\w/.]+)"\)')


def write_code(model: Any, folder: Path) -> tuple[str, str]:
    """Write the code of a model and of its parts. Return where its config's class and its own class are."""
    entries = {part.own_class().__module__.removeprefix("codifica.") for _, part in model._parts()}
    code = _joined_code(frozenset(entries))
    (folder / CODE_FILE).write_text(code, encoding="utf-8", newline="\n")
    own_classes = model.own_class(), model.own_class().config_class
    return save_classes(model, folder, dict.fromkeys(own_classes, Path(CODE_FILE).stem))


def module_sources(entries: Iterable[str]) -> dict[str, str]:
    """Return by name the source of these modules and of all that they import, each after those that it needs."""
    package = Path(__file__).parent.parent
    sources: dict[str, str] = {}
    waiting = list(entries)
    while waiting:
        if (module := waiting.pop()) not in sources:
            sources[module] = package.joinpath(*module.split(".")).with_suffix(".py").read_text(encoding="utf-8")
            waiting += _IMPORT.findall(sources[module])
    order = TopologicalSorter({module: _IMPORT.findall(sources[module]) for module in sorted(sources)})
    return {module: sources[module] for module in order.static_order()}


@cache
def _joined_code(entries: frozenset[str]) -> str:
    sources = module_sources(entries)
    for name in sorted({name for source in sources.values() for name in _RESOURCE.findall(source)}):
        # As JSON, which is also a Python literal of one line: no line of a list can then look like an import.
        sources["core.resources"] += f"\n\nEMBEDDED[{name!r}] = {json.dumps(resource_text(name), ensure_ascii=False)}\n"
    return "\n\n".join(
        f"# codifica/{module.replace('.', '/')}.py\n{_IMPORT.sub('', source)}" for module, source in sources.items()
    )
