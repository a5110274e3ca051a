"""How far the predictions on CANTEMIST's dev2 depend on the batch: all the notes together, against one at a time."""

import argparse
import sys
from pathlib import Path

import numpy as np

import codifica
from codifica.corpora.splits import read_splits
from codifica.io.exports.terminal import print_table


def scores(documents: list[codifica.Document]) -> dict[object, float]:
    return {(d.id, m.start, m.end, m.code): m.score for d in documents for m in d.mentions}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--int8", action="store_true")
    parser.add_argument("--scout")
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    notes = read_splits(arguments.corpus)["dev2"]

    def new_model():
        model = codifica.load(arguments.model).to(arguments.device)
        return codifica.accelerate(model, int8=arguments.int8, scout=arguments.scout)

    together = scores(new_model().annotate(notes))
    alone = scores(list(map(new_model().annotate, reversed(notes))))
    gaps = [abs(together[mention] - alone[mention]) for mention in together.keys() & alone.keys()]
    row = {"mentions": len(together), "same span and code, %": 100 * len(gaps) / len(together | alone)}
    row |= {f"score gap, percentile {share}": f"{np.percentile(gaps, share):.2g}" for share in (50, 99, 100)}
    print_table([row], sys.stdout)


if __name__ == "__main__":
    main()
