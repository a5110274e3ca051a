"""Writing the code that a checkpoint needs into its folder, for all but the papers' models, whose source is that code.

It is one file, because transformers warns about each file of remote code that it downloads. The modules that the
checkpoint's own classes import are joined, each after those that it needs, so no two of them may define the same name.
"""

import json
import re
from collections.abc import Iterable
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from codifica.core.resources import resource_text
from codifica.models.checkpoint import CODE_FILE
from codifica.models.subclasses import save_classes

_IMPORT = re.compile(r"^from codifica\.([\w.]+) import (?:\([^)]*\)|.*)\n", re.MULTILINE)
_RESOURCE = re.compile(r'read_resource\("([\w/.]+)"\)')


def write_code(model: Any, folder: Path) -> tuple[str, str]:
    """Write the code of a model and of its parts. Return where its config's class and its own class are."""
    entries = {part.own_class().__module__.removeprefix("codifica.") for _, part in model._parts()}
    code = _joined_code(frozenset({*entries, "models.coding_pipeline"}))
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
