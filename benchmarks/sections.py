"""How often a phrase gets its labelled section.

Each line of the file has a report's `text`, and `probes`: each a `phrase` of the text, and its `section` or null.
"""

import argparse
import json
from pathlib import Path

from codifica.text.segmentation import segment
from codifica.text.words import Words


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reports", type=Path)
    parser.add_argument("--errors", action="store_true", help="print the wrong probes")
    arguments = parser.parse_args()
    results = []
    for row in map(json.loads, arguments.reports.read_bytes().splitlines()):
        segmentation = segment(Words.from_text(row["text"]))
        for probe in row["probes"]:
            start = row["text"].index(probe["phrase"])
            last = segmentation.words.touching(start, start + len(probe["phrase"]))[-1]
            found = segmentation.segments[segmentation.index(last)].section
            results.append(found == probe["section"])
            if arguments.errors and not results[-1]:
                print(repr(row["text"][max(start - 120, 0) : start]), probe, "->", found)
    print(f"{sum(results)} of {len(results)} probes right")


if __name__ == "__main__":
    main()
