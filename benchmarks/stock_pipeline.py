"""How many of the spans that `annotate` finds are also found by transformers' own token-classification pipeline."""

import argparse
import json
import tempfile
from pathlib import Path

from codifica.scoring.ner_f1.span_f1 import count_matches, total
from transformers import pipeline

import codifica
from codifica.corpora.splits import read_splits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("corpus", type=Path)
    parser.add_argument("split")
    parser.add_argument("--aggregation", default="first")
    arguments = parser.parse_args()
    model, gold = codifica.load(arguments.model), read_splits(arguments.corpus)[arguments.split]
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        stock = pipeline(
            "token-classification", model=folder, trust_remote_code=True, aggregation_strategy=arguments.aggregation
        )
    found = [
        [((e["start"], e["end"]), e["entity_group"]) for e in entities]
        for entities in stock([note.text for note in gold])
    ]
    for name, documents in (("annotate", model.annotate(gold)), ("gold", gold)):
        expected = [[((m.start, m.end), m.label) for m in document.mentions] for document in documents]
        scores = total(map(count_matches, found, expected)).scores()
        print(json.dumps({"against": name} | {key: round(100 * value, 2) for key, value in scores.items()}))


if __name__ == "__main__":
    main()
