"""How often a bare diagnosis line, or a short note with an occupation, gets the right code.

tumours: the code list's preferred terms with behaviour /0 to /3, which the bundled model was trained on, and those
terms of a second list (tab-separated, with the headings `code` and `term`) that the code list, the corpus and the
word list lack. Choices are made on the even half of those. The model-written examples have a few of them.
occupations: each line of the file has `text`, its `mention`, and the `isco` groups that are right.
"""

import argparse
import csv
import json
import re
import sys
from pathlib import Path

from codifica.batch.options import PipelineOptions
from codifica.core.schemes import SCHEMES
from codifica.corpora.splits import read_splits
from codifica.io.exports.terminal import print_table
from codifica.io.lists.terminology import read_terminology
from codifica.text.words import wording
from codifica.training.examples import read_examples
from codifica.training.wordlist import read_wordlist

ICDO = SCHEMES["icdo"]
PRIMARY = re.compile(r"\d{4}/[0-3]")
SITES = re.compile(r"\s*\(C\d[^)]*\)")


def letters(term: str) -> str:
    return " ".join(re.findall(r"\w+", wording(ICDO.as_written(term))))


def coded(pipeline, name: str, terms: list[tuple[str, str]], layout=str) -> dict:
    """A line is right if its first mention has the term's histology and behaviour."""
    codes = [
        [m.code or "" for m in record.mentions] for record in pipeline.annotate([layout(term) for term, _ in terms])
    ]
    right = sum(given[0][:6] == code for given, (_, code) in zip(codes, terms, strict=True) if given)
    found = sum(map(bool, codes))
    return {"input": name, "lines": len(terms), "found": 100 * found / len(terms), "right": 100 * right / len(terms)}


def linked(pipeline, name: str, terms: list[tuple[str, str]]) -> dict:
    rankings = pipeline.link([term for term, _ in terms], 1, None)
    right = sum(best.code[:6] == code for [best], (_, code) in zip(rankings, terms, strict=True))
    return {"input": name, "lines": len(terms), "right": 100 * right / len(terms)}


def term_lists(arguments) -> tuple[list[tuple[str, str]], list[tuple[str, str]]]:
    terminology = read_terminology(arguments.terminology, ICDO)
    preferred = [(terms[0], code) for code, terms in terminology.terms.items() if terms and PRIMARY.fullmatch(code)]
    mentions = (m.text for split in read_splits(arguments.corpus).values() for note in split for m in note.mentions)
    listed = (term for term, _ in (*terminology.synonyms(), *read_wordlist("tumours").terms(ICDO)))
    seen = set(map(letters, (*mentions, *listed)))
    with arguments.synonyms.open(encoding="utf-8", newline="") as file:
        rows = [
            (ICDO.as_written(SITES.sub("", row["term"])), row["code"]) for row in csv.DictReader(file, delimiter="\t")
        ]
    return preferred, [(term, code) for term, code in rows if PRIMARY.fullmatch(code) and letters(term) not in seen]


def tumours(arguments) -> list[dict]:
    pipeline, (preferred, unseen) = PipelineOptions(arguments.model or "cantemist").build(), term_lists(arguments)
    written = {letters(term) for term, _ in read_examples("tumours", ICDO).terms}
    unwritten = [(term, code) for term, code in unseen[1::2] if letters(term) not in written]
    return [
        coded(pipeline, "preferred, alone", preferred, ICDO.as_written),
        coded(pipeline, "preferred, as a bullet in capitals", preferred, lambda t: f"- {ICDO.as_written(t).upper()}."),
        coded(pipeline, "preferred, with the list's SAI", preferred),
        coded(pipeline, "other synonyms, the even half", unseen[::2]),
        coded(pipeline, "the odd half", unseen[1::2]),
        coded(pipeline, "the odd half, less those among the examples", unwritten),
        linked(pipeline, "the odd half, linked as bare terms", unseen[1::2]),
        linked(pipeline, "the same, less those among the examples", unwritten),
    ]


def occupations(arguments) -> list[dict]:
    rows = [*map(json.loads, arguments.cases.read_bytes().splitlines())]
    pipeline, found, right = PipelineOptions(arguments.model or "meddoprof").build(), 0, 0
    for row, document in zip(rows, pipeline.annotate([row["text"] for row in rows]), strict=True):
        start = row["text"].index(row["mention"])
        mentions = [m for m in document.mentions if m.start < start + len(row["mention"]) and start < m.end]
        found += bool(mentions)
        right += any(mention.isco_group in row["isco"] for mention in mentions[:1])
    return [{"notes": len(rows), "found": 100 * found / len(rows), "ISCO group right": 100 * right / len(rows)}]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model")
    tasks = parser.add_subparsers(required=True)
    for measure, paths in ((tumours, ("terminology", "synonyms", "corpus")), (occupations, ("cases",))):
        task = tasks.add_parser(measure.__name__)
        task.set_defaults(measure=measure)
        for path in paths:
            task.add_argument(path, type=Path)
    arguments = parser.parse_args()
    print_table(arguments.measure(arguments), sys.stdout)


if __name__ == "__main__":
    main()
