"""How often a mention gets the labelled status.

Each line of the file has `text`, a `word` of the mention, its `status` (affirmed, negated, uncertain or family), and
perhaps `historical` and `hypothetical`. That the model finds no mention is right only for negated and family.
"""

import argparse
import json
import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import codifica
from codifica.batch.options import PipelineOptions
from codifica.core.record import CONTEXT_FLAGS, STATUS_FLAGS
from codifica.io.exports.terminal import print_table
from codifica.pipeline.tags import Span


def predicted(row: dict, pipeline, given: bool) -> dict | None:
    start = row["text"].index(row["word"])
    end = start + len(row["word"])

    def the_word(analyses) -> None:
        mention = codifica.Mention(start, end, row["word"], "")
        analyses[0].mentions = {Span(analyses[0].words.touching(start, end), ""): mention}
        analyses[0].document.mentions = [mention]

    if given:
        pipeline = replace(pipeline, stages=pipeline.stages | {"spans": the_word})
    [document] = pipeline.annotate([row["text"]])
    return next((m.attributes for m in document.mentions if m.start < end and start < m.end), None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--model", default="cantemist")
    parser.add_argument("--given", action="store_true", help="take the word as the mention, to score the rules alone")
    parser.add_argument("--errors", action="store_true", help="print the wrong cases")
    arguments = parser.parse_args()
    pipeline, results = PipelineOptions(arguments.model).build(), defaultdict(list)
    for row in map(json.loads, arguments.cases.read_bytes().splitlines()):
        flags = predicted(row, pipeline, arguments.given)
        status = None if flags is None else "+".join(flag for flag in STATUS_FLAGS if flags[flag]) or "affirmed"
        right = {"status": status == row["status"] or (flags is None and row["status"] in ("negated", "family"))}
        right |= {flag: flags[flag] == row[flag] for flag in CONTEXT_FLAGS if flags and flag in row}
        for measure, is_right in right.items():
            results[measure].append(is_right)
        results["mention found"].append(flags is not None)
        if arguments.errors and not all(right.values()):
            print(row, "->", flags and [flag for flag, value in flags.items() if value])
    print_table(
        [{"measure": name, "right": sum(outcomes), "of": len(outcomes)} for name, outcomes in results.items()],
        sys.stdout,
    )


if __name__ == "__main__":
    main()
