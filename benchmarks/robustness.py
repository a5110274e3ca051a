"""Strict scores on a held-out split, written as pathology systems write: in capitals, without accents, wrapped."""

import argparse
import re
import sys
import unicodedata
from dataclasses import replace
from pathlib import Path

import codifica
from codifica.corpora.splits import read_splits
from codifica.io.exports.terminal import print_table
from codifica.models.base import hosted
from codifica.scoring.tracks import strict_figures


def by_character(change):
    """Only changes of one character into one, so that the gold offsets hold."""
    return lambda text: "".join(new if len(new := change(old)) == 1 else old for old in text)


STYLES = {
    "clean": str,
    "capitals": by_character(str.upper),
    "no accents": by_character(
        lambda character: re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", character))
    ),
    "wrapped": lambda text: re.sub(r"([^\n]{40,}?) ", "\\1\n", text),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="one that was trained without the split")
    parser.add_argument("corpus", type=Path)
    parser.add_argument("split")
    arguments = parser.parse_args()
    model, gold = codifica.load(arguments.model), read_splits(arguments.corpus)[arguments.split]
    rows = []
    for name, style in STYLES.items():
        found = model.annotate([replace(document, text=style(document.text)) for document in gold])
        rows.append({"text": name, **strict_figures(hosted(model).task.name, gold, found)})
    print_table(rows, sys.stdout)


if __name__ == "__main__":
    main()
