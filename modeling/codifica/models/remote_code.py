"""Writing the code that a checkpoint needs into its folder.

transformers takes remote code only as flat files that import one another. So `core/record.py` is written as
`core_record.py`, `models/tagger.py` as `tagger.py`, and the imports are rewritten to match.
"""

import json
import re
from pathlib import Path

from codifica.core.resources import resource_text

_ENTRY = "models.modeling"
_IMPORT = re.compile(r"^(\s*from )codifica\.([\w.]+)(?= import )", re.MULTILINE)
_RESOURCE = re.compile(r'read_resource\("([\w/.]+)"\)')


def flat_name(module: str) -> str:
    return module.removeprefix("models.").replace(".", "_")


def flat_modules() -> dict[str, str]:
    """By name, the source of each module that the model classes import, directly or not."""
    here = Path(__file__).parent
    if __package__ != "codifica.models":
        # This is already a checkpoint's copy.
        return {path.stem: path.read_text(encoding="utf-8") for path in here.glob("[!_]*.py")}
    sources: dict[str, str] = {}
    waiting = [_ENTRY]
    while waiting:
        if (module := waiting.pop()) not in sources:
            sources[module] = here.parent.joinpath(*module.split(".")).with_suffix(".py").read_text(encoding="utf-8")
            waiting += [imported for _, imported in _IMPORT.findall(sources[module])]
    for name in sorted({name for source in sources.values() for name in _RESOURCE.findall(source)}):
        # As JSON, which is also a Python literal of one line: no line of a list can then look like an import.
        sources["core.resources"] += f"\n\nEMBEDDED[{name!r}] = {json.dumps(resource_text(name), ensure_ascii=False)}\n"
    return {
        flat_name(module): _IMPORT.sub(lambda found: f"{found[1]}.{flat_name(found[2])}", source)
        for module, source in sources.items()
    }


def write_remote_code(folder: Path) -> None:
    for name, source in flat_modules().items():
        (folder / f"{name}.py").write_text(source, encoding="utf-8", newline="\n")
