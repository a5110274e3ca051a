"""How often `codifica link --input` gives a survey's answer what a coder would, by kind of answer.

The table has `answer`, `kind` and `isco`. That lists the right ISCO-08 groups, joined by bars, or names a status, or is
`none` where there is nothing to code. A broader group than the right one counts as wrong.
"""

import argparse
import sys
from pathlib import Path

import codifica
from codifica.compact.term_features import content_stems
from codifica.core.schemes import SCHEMES
from codifica.io.exports.terminal import print_table
from codifica.text.words import wording
from codifica.training.examples import read_examples
from codifica.training.wordlist import read_wordlist

STATUSES = {
    "SCTID: 105493001": "retired",
    "SCTID: 224379008": "retired",
    "SCTID: 444168002": "homemaker",
    "SCTID: 65853000": "student",
    "SCTID: 73438004": "unemployed",
    "SCTID: 29962006": "disabled",
    "SCTID: 160981007": "disabled",
    None: "none",
}


def is_right(row: dict) -> bool:
    return (row["isco_group"] or STATUSES.get(row["code"])) in row["isco"].split("|")


def scores(name: str, rows: list[dict]) -> dict:
    unflagged = [row for row in rows if not row["needs_review"]]
    return {
        "answers": name,
        "rows": len(rows),
        "right": 100 * sum(map(is_right, rows)) / len(rows),
        "unflagged": 100 * len(unflagged) / len(rows),
        "of them right": 100 * sum(map(is_right, unflagged)) / len(unflagged) if unflagged else None,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", type=Path, nargs="?", default=Path(__file__).parent / "data/job-titles.tsv")
    parser.add_argument("--model", default="meddoprof")
    arguments = parser.parse_args()
    rows = codifica.link(arguments.table, "answer", arguments.model)
    terms = [*read_examples("occupations", SCHEMES["esco"]).terms, *read_wordlist("occupations").terms(SCHEMES["esco"])]
    listed = {tuple(content_stems(wording(term))) for term, _ in terms}
    groups = {kind: [row for row in rows if row["kind"] == kind] for kind in sorted({row["kind"] for row in rows})}
    groups["in none of the project's lists"] = [
        row for row in rows if tuple(content_stems(wording(row["answer"]))) not in listed and row["isco"] != "none"
    ]
    print_table([scores(name, group) for name, group in {**groups, "all": rows}.items() if group], sys.stdout)


if __name__ == "__main__":
    main()
