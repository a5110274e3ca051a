"""Writing the code that a checkpoint needs into its folder.

It is one file, because transformers warns about each file of remote code that it downloads. The modules that the model
classes import are joined, each after those that it needs, so no two of them may define the same name.
"""

import json
import re
import sys
from functools import cache
from graphlib import TopologicalSorter
from importlib import import_module
from pathlib import Path

from codifica.core.resources import resource_text

CODE_FILE = "modeling.py"
_ENTRY = "models.modeling"
_IMPORT = re.compile(r"^from codifica\.([\w.]+) import (?:\([^)]*\)|.*)\n", re.MULTILINE)
_RESOURCE = re.compile(r'read_resource\("([\w/.]+)"\)')


def module_sources() -> dict[str, str]:
    """By name, the source of each module that the model classes import, directly or not."""
    package = Path(__file__).parent.parent
    sources: dict[str, str] = {}
    waiting = [_ENTRY]
    while waiting:
        if (module := waiting.pop()) not in sources:
            sources[module] = package.joinpath(*module.split(".")).with_suffix(".py").read_text(encoding="utf-8")
            waiting += _IMPORT.findall(sources[module])
    order = TopologicalSorter({module: _IMPORT.findall(sources[module]) for module in sorted(sources)})
    return {module: sources[module] for module in order.static_order()}


@cache
def remote_code() -> str:
    if __package__ != "codifica.models":
        # This is already a checkpoint's copy.
        return Path(__file__).read_text(encoding="utf-8")
    sources = module_sources()
    for name in sorted({name for source in sources.values() for name in _RESOURCE.findall(source)}):
        # As JSON, which is also a Python literal of one line: no line of a list can then look like an import.
        sources["core.resources"] += f"\n\nEMBEDDED[{name!r}] = {json.dumps(resource_text(name), ensure_ascii=False)}\n"
    return "\n\n".join(
        f"# codifica/{module.replace('.', '/')}.py\n{_IMPORT.sub('', source)}" for module, source in sources.items()
    )


if __package__ != "codifica.models":
    # transformers does not bind a checkpoint's module to its package, where dill looks for the classes that it pickles.
    setattr(import_module(str(__package__)), Path(__file__).stem, sys.modules[__name__])
