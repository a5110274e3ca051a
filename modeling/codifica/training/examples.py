"""The project's model-written examples: annotated sentences, and terms with their codes.

Each set is a folder of `written/`. In its `.txt` files a line is a sentence, in which a mention is written as
`[text|label|code]`, followed inside the brackets by `|name=value` for each attribute. Its terms are laid out
as a terminology, in a file named after their code scheme, and `wordlist.toml` has variants and cues for them.
"""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from codifica.core.record import Document, Mention
from codifica.core.schemes import Scheme
from codifica.core.task import Task
from codifica.io.lists.terminology import read_terminology
from codifica.training.wordlist import Wordlist, parse_wordlist

_FOLDER = Path(__file__).parent / "written"
_MENTION = re.compile(r"\[([^\[\]]+)\]")


class Examples(NamedTuple):
    """Sentences for a tagger and its linker, and pairs of a term and its code for the linker."""

    sentences: list[Document]
    terms: list[tuple[str, str]]
    wordlist: Wordlist

    def for_task(self, task: Task) -> "Examples":
        """Return the examples whose labels and codes the task has."""
        labels, codes = set(task.labels), set(task.codes)
        sentences = [sentence for sentence in self.sentences if labels >= {m.label for m in sentence.mentions}]
        return Examples(sentences, [(term, code) for term, code in self.terms if code in codes], self.wordlist)


@cache
def read_examples(name: str | None, scheme: Scheme) -> Examples:
    """Return the set of examples with this name, or no examples for None."""
    if name is None:
        return Examples([], [], Wordlist())
    folder = _FOLDER / name
    lines = [line for path in sorted(folder.glob("*.txt")) for line in path.read_text(encoding="utf-8").splitlines()]
    tables = [read_terminology(path, scheme).terms for path in sorted(folder.glob(f"{scheme.name}.tsv"))]
    terms = [(term, code) for table in tables for code, terms in table.items() for term in terms]
    return Examples([*map(parse_sentence, lines)], terms, parse_wordlist(folder / "wordlist.toml"))


def parse_sentence(line: str) -> Document:
    """Return the text and the mentions of a line that has them in brackets."""
    text, *pieces = _MENTION.split(line)
    mentions = []
    for marked, following in zip(pieces[::2], pieces[1::2], strict=True):
        quote, label, code, *settings = marked.split("|")
        attributes: dict[str, str | bool] = {name: value for name, _, value in (s.partition("=") for s in settings)}
        mentions.append(Mention(len(text), len(text) + len(quote), quote, label, code, attributes=attributes))
        text += quote + following
    return Document("", text, mentions)
