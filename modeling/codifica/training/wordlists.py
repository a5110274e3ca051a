"""The project's word lists: everyday terms that a terminology lacks, and invented lines to put terms in."""

import re
import tomllib
from functools import cache
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from codifica.core.schemes import Scheme
from codifica.io.lists.terminology import OWN_TERMS, read_terminology

_FOLDER = Path(__file__).parent / "wordlists"


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Templates(_Table):
    """Lines with one slot, `{}`, and the attributes of the mention in it."""

    attributes: dict[str, str] = {}
    texts: list[str]


class Variant(_Table):
    """Words that join a term, and what they do to its code."""

    #: Finds the terms that it suits.
    terms: re.Pattern[str] = re.compile("")
    #: Finds the codes that it suits. What it finds is replaced by `becomes`.
    codes: re.Pattern[str] = re.compile("$")
    becomes: str = ""
    #: Each has a slot for the term.
    texts: list[str]


class Cue(_Table):
    """Words that decide a part of a code. They are looked for in a folded wording."""

    words: str
    part: str
    #: Matches the values that the part may then have.
    values: str


class Wordlist(_Table):
    #: The files of its terms, which are laid out as terminologies.
    term_files: list[str] = []
    #: Finds the codes whose terms in the terminology are written as a mention would be.
    codes: re.Pattern[str] = re.compile("")
    #: Whether only a code's description is such a term, and not its other wordings.
    descriptions_only: bool = False
    #: Of the mentions in the templates.
    label: str = ""
    templates: list[Templates] = []
    #: With no mention.
    lines: list[str] = []
    #: What `{name}` may stand for, in a template, a line or a variant.
    fillers: dict[str, list[str]] = {}
    variants: list[Variant] = []
    cues: list[Cue] = []

    def terms(self, scheme: Scheme) -> list[tuple[str, str]]:
        """Each of its own terms, with its code."""
        lists = (read_terminology(OWN_TERMS / name, scheme) for name in self.term_files)
        return [(term, code) for its in lists for code, terms in its.terms.items() for term in terms]


@cache
def read_wordlist(name: str | None) -> Wordlist:
    return Wordlist(**tomllib.loads((_FOLDER / f"{name}.toml").read_text(encoding="utf-8"))) if name else Wordlist()
