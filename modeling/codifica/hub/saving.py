"""Writing the code that a checkpoint needs into its folder, so that it loads where codifica is not installed.

A paper's model ships its own source file. Any other gets the package's modules that its classes import, joined into one
file because transformers warns about each file of remote code that it downloads. So no two of those modules may define
the same name. A user's subclass ships its own file besides, so that `trust_remote_code` loads it as itself.
"""

import ast
import inspect
import json
import re
import sys
from collections.abc import Iterable, Mapping
from copy import copy
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from transformers.dynamic_module_utils import get_relative_import_files

from codifica.core.errors import warn_once
from codifica.core.resources import resource_text
from codifica.models.checkpoint import CODE_FILE

#: The other models borrow these definitions from a paper's file, and their joined code gets only so much of it.
_PAPER_MODULE = "models.modeling_cantemist"
_BORROWED = ("CarriedLoss", "CodingPipeline", "Encoded", "fill_unsaved", "outside_veto", "watch_heads")
_IMPORT = re.compile(r"^from codifica\.([\w.]+) import (?:\([^)]*\)|.*)\n", re.MULTILINE)
_RESOURCE = re.compile(r'read_resource\("([\w/.]+)"\)')


def write_code(model: Any, folder: Path) -> tuple[str, str]:
    """Write the code of a model and of its parts. Return its config's class and its own, as `auto_map` names them."""
    modules = frozenset(part.package_class().__module__.removeprefix("codifica.") for _, part in model._parts())
    (folder / CODE_FILE).write_text(_joined_code(modules), encoding="utf-8", newline="\n")
    written = model.package_class(), model.package_class().config_class
    return save_classes(model, folder, dict.fromkeys(written, Path(CODE_FILE).stem))


def module_sources(entries: Iterable[str]) -> dict[str, str]:
    """Return by name the source of these modules and of all that they import, each after those that it needs."""
    package = Path(__file__).parent.parent
    sources: dict[str, str] = {}
    waiting = list(entries)
    while waiting:
        if (module := waiting.pop()) not in sources:
            source = package.joinpath(*module.split(".")).with_suffix(".py").read_text(encoding="utf-8")
            sources[module] = _excerpt(source, _BORROWED) if module == _PAPER_MODULE else source
            waiting += _IMPORT.findall(source)
    order = TopologicalSorter({module: _IMPORT.findall(sources[module]) for module in sorted(sources)})
    return {module: sources[module] for module in order.static_order()}


def _excerpt(source: str, names: Iterable[str]) -> str:
    """Return the named functions and classes of a module, with what they use of it except its constants."""
    statements: dict[str, ast.stmt] = {}
    for node in ast.parse(source).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            statements[node.name] = node
        elif isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                single_import = copy(node)
                single_import.names = [alias]
                statements[alias.asname or alias.name] = single_import
    needed, waiting = set(), list(names)
    while waiting:
        if (name := waiting.pop()) in statements and name not in needed:
            needed.add(name)
            waiting += [node.id for node in ast.walk(statements[name]) if isinstance(node, ast.Name)]
    return "".join(f"{ast.unparse(node)}\n\n" for name, node in statements.items() if name in needed)


@cache
def _joined_code(entries: frozenset[str]) -> str:
    """Join these modules and all that they import into one, with the word lists that they read."""
    sources = module_sources(entries)
    for name in sorted({name for source in sources.values() for name in _RESOURCE.findall(source)}):
        # JSON is also a Python literal, and has one line, so no line of a list can look like an import.
        sources["core.resources"] += f"\n\nEMBEDDED[{name!r}] = {json.dumps(resource_text(name), ensure_ascii=False)}\n"
    return "\n\n".join(
        f"# codifica/{module.replace('.', '/')}.py\n{_IMPORT.sub('', source)}" for module, source in sources.items()
    )


def save_classes(model: Any, folder: Path, written: Mapping[type, str]) -> tuple[str, str]:
    """Copy the files that define a model's config and class, and return the two as `auto_map` names them.

    `written` gives the module of each class whose code the folder already has.
    """
    # A model's class keeps its file as it was imported, since that is the code that was trained.
    bases = [base for base in type(model).__mro__[::-1] if vars(base).get("source_code")]
    imported_sources = {Path(inspect.getfile(base)): vars(base)["source_code"] for base in bases}
    saved, copied = [], set[Path]()
    for actual_class in (type(model.config), type(model)):
        cls = next(base for base in actual_class.__mro__ if base in written or _is_importable(base))
        if cls is not actual_class:
            cause = "it is defined in a notebook, a function or the running script"
            remedy = f"Define it in a module, or load the folder with {type(model).__name__}.from_pretrained"
            warn_once(f"the code of {actual_class.__name__} is not saved, because {cause}. {remedy}.")
        if cls in written:
            saved.append((written[cls], cls.__name__))
            continue
        file = Path(inspect.getfile(cls))
        # A user's file must not overwrite the package's file of the same name.
        module = f"own_{file.stem}" if file.stem in written.values() else file.stem
        saved.append((module, cls.__name__))
        for path in (*map(Path, get_relative_import_files(file)), file):
            name = f"{module}.py" if path == file else path.name
            (folder / name).write_bytes(imported_sources.get(path) or path.read_bytes())
            copied.add(path)
    for base in bases:
        is_users = base not in written and _is_importable(base) and not base.__module__.startswith("codifica.")
        if is_users and Path(inspect.getfile(base)) not in copied:
            effect = f"the checkpoint loads only where {base.__module__} can be imported"
            warn_once(f"the code of {base.__name__} is not saved, because it is not imported relatively; {effect}")
    (config_module, config_name), (model_module, model_name) = saved
    if config_module != model_module:
        # transformers remembers one model class for each config class that it has loaded. Loaded through this file,
        # the config is a new class whenever the model is.
        config_module = f"configuration_of_{model_module}"
        imports = "".join(f"from .{module} import {name}\n" for module, name in saved)
        (folder / f"{config_module}.py").write_bytes(imports.encode())
    return f"{config_module}.{config_name}", f"{model_module}.{model_name}"


def _is_importable(cls: type) -> bool:
    """Return whether a class is at the top of a module. A notebook is none, and importing a script would run it."""
    has_file = getattr(sys.modules.get(cls.__module__), "__file__", None)
    return bool(has_file) and cls.__module__ != "__main__" and cls.__qualname__ == cls.__name__
