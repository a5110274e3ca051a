"""A user's file of cues, headings and abbreviations, in TOML."""

import re
import tomllib
from pathlib import Path

from codifica.core.errors import CodificaError
from codifica.core.local_rules import CUE_KINDS, OTHER_SECTION, SECTIONS, LocalRules
from codifica.io.text import BOM, read_text

_KINDS = {"cues": CUE_KINDS, "headings": (*SECTIONS, OTHER_SECTION), "words": ("abbreviations",)}


def read_rules(path: Path) -> LocalRules:
    text = read_text(path).removeprefix(BOM)

    def error(name: str, cause: str, after: str = "") -> CodificaError:
        found = re.search(rf"(?ms){re.escape(after)}.*?^[^#\n]*?({re.escape(name)})", text)
        line = text.count("\n", 0, found.start(1)) + 1 if found else 1
        return CodificaError(f"{path}:{line}: {cause}")

    try:
        tables = tomllib.loads(text)
    except tomllib.TOMLDecodeError as failure:
        cause, _, place = str(failure).partition(" (at ")
        line = found[0] if (found := re.search(r"\d+", place)) else len(text.splitlines())
        raise CodificaError(f'{path}:{line}: not TOML ({cause}); expected lines such as negation = ["sin"]') from None
    listed: dict[str, list[tuple[str, str]]] = {name: [] for name in _KINDS}
    for name, table in tables.items():
        if name not in _KINDS or not isinstance(table, dict):
            raise error(name, f"{name} is not one of the tables {', '.join(f'[{its}]' for its in _KINDS)}")
        for kind, phrases in table.items():
            if kind not in _KINDS[name]:
                raise error(kind, f"[{name}] has no {kind}; choose from {', '.join(_KINDS[name])}", f"[{name}")
            for phrase in phrases if isinstance(phrases, list) else [phrases]:
                if not isinstance(phrase, str) or not any(map(str.isalpha, phrase)):
                    raise error(kind, f"{kind} takes phrases in quotation marks, each with a word in it", f"[{name}")
                listed[name].append((kind, phrase))
    return LocalRules(tuple(listed["cues"]), tuple(listed["headings"]), tuple(word for _, word in listed["words"]))
