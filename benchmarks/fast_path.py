"""What a compact model's short cuts cost in F1 on dev2, and how near it runs to the limit that arithmetic sets.

The limit is the rate if one core did nothing but the networks' matrix products, as fast as it multiplies two large
matrices. The linker's and the heads' products, which are far smaller, are left out. Run it on an idle machine.
"""

import argparse
import sys
import time
import timeit
from collections import Counter
from pathlib import Path
from unittest.mock import patch

import numpy as np

from codifica.batch.options import PipelineOptions
from codifica.compact import network
from codifica.compact.first_pass import Convolution
from codifica.compact.network import Lstm
from codifica.corpora.splits import read_splits
from codifica.io.exports.terminal import print_table
from codifica.scoring.tracks import strict_figures

SIZE = 1024


def peak_operations() -> float:
    """Of floating point, in a second."""
    matrix = np.ones((SIZE, SIZE), np.float32)
    return 2 * SIZE**3 / min(timeit.repeat(lambda: matrix @ matrix, number=1, repeat=50))


def measure(pipeline, gold, peak: float) -> dict[str, object]:
    products, step, convolve = Counter(), Lstm.__call__, Convolution.logits

    def counted_step(self, vectors, inputs, packed):
        products["LSTMs"] += len(np.unique(inputs[packed.positions])) * self._input_weights.size
        products["LSTMs"] += sum(packed.counts[1:]) * self._hidden_weights.size
        return step(self, vectors, inputs, packed)

    def counted_convolution(self, states, is_word):
        products["convolution"] += len(states) * self.kernels.size
        return convolve(self, states, is_word)

    with patch.object(Lstm, "__call__", counted_step), patch.object(Convolution, "logits", counted_convolution):
        began = time.perf_counter()
        records = list(pipeline.annotate(gold))
        rate = len(gold) / (time.perf_counter() - began)
    operations = 2 * products.total() / len(gold)
    costs = {"MFLOP a document": round(operations / 1e6), "limit": peak / operations, "documents/s": rate}
    return strict_figures("cantemist", gold, records) | costs | {"share of the limit": rate * operations / peak}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a word-level model that was trained without dev2")
    parser.add_argument("corpus", type=Path)
    arguments = parser.parse_args()
    gold = read_splits(arguments.corpus)["dev2"]
    fast, whole = (PipelineOptions(arguments.model).build(threads=1) for _ in range(2))
    tagger, peak = whole.stages["tagger"].keywords["tagger"], peak_operations()
    tagger.gate = tagger.network._convolution = None
    rows = [{"path": "fast"} | measure(fast, gold, peak)]
    with patch.object(network, "_SURE_IN_A_SENTENCE", (np.inf, np.inf)):
        rows.append({"path": "every member reads every word"} | measure(whole, gold, peak))
    print_table(rows, sys.stdout, "", f"one core, which multiplies at {peak / 1e9:.0f} GFLOPS")


if __name__ == "__main__":
    main()
