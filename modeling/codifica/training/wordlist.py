"""The project's word lists: everyday terms that a terminology lacks, invented lines to put terms in, and cues."""

import re
import tomllib
from functools import cache
from pathlib import Path

from codifica.core.schemes import Scheme
from codifica.io.lists.terminology import BUNDLED_TERMS, read_terminology
from codifica.training.recipe import Section

_FOLDER = Path(__file__).parent / "wordlists"


class Templates(Section):
    """Lines with one slot, `{}`, and the attributes of the mention in it."""

    attributes: dict[str, str] = {}
    texts: list[str]


class Variant(Section):
    """Words that join a term, and what they do to its code."""

    #: Matches the terms that the variant suits.
    terms: re.Pattern[str] = re.compile("")
    #: Matches the codes that the variant suits. The match is replaced by `becomes`.
    codes: re.Pattern[str] = re.compile("$")
    becomes: str = ""
    #: Each text has a slot, `{}`, for the term.
    texts: list[str]


class Cue(Section):
    """Words that decide a part of a code. They are looked for in a folded wording."""

    words: str
    part: str
    #: Matches the values that the part may then have.
    values: str


class Wordlist(Section):
    """One TOML file of `wordlists/`. Its fields, in this order, are part of the digest of a run's data."""

    #: The files of its terms, which are laid out as terminologies.
    term_files: list[str] = []
    #: Matches the codes whose terms in the terminology are written as a mention would be.
    codes: re.Pattern[str] = re.compile("")
    #: Whether only a code's description is such a term, and not its other wordings.
    descriptions_only: bool = False
    #: The label of the mentions in the templates.
    label: str = ""
    templates: list[Templates] = []
    #: Lines that hold no mention.
    lines: list[str] = []
    #: What `{name}` may stand for, in a template, a line or a variant.
    fillers: dict[str, list[str]] = {}
    variants: list[Variant] = []
    cues: list[Cue] = []

    def terms(self, scheme: Scheme) -> list[tuple[str, str]]:
        """Return each term of the word list's files, with its code."""
        tables = [read_terminology(BUNDLED_TERMS / name, scheme).terms for name in self.term_files]
        return [(term, code) for table in tables for code, terms in table.items() for term in terms]


def parse_wordlist(path: Path) -> Wordlist:
    return Wordlist(**tomllib.loads(path.read_text(encoding="utf-8")))


@cache
def read_wordlist(name: str | None) -> Wordlist:
    return parse_wordlist(_FOLDER / f"{name}.toml") if name else Wordlist()
