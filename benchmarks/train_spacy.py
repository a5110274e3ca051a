"""Train spaCy's default CPU NER on CANTEMIST's train and dev1, as the peer for speed.py.

Like the compact model, each epoch takes every sentence with a mention and a fresh 30% of the rest.
"""

import argparse
import random
from pathlib import Path

import spacy
from spacy.training import Example

from codifica.corpora.splits import read_splits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--epochs", type=int, default=5)
    arguments = parser.parse_args()
    spacy.util.fix_random_seed(0)
    splits, nlp, examples = read_splits(arguments.corpus), spacy.blank("es"), []
    for document in splits["train"] + splits["dev1"]:
        parsed = spacy.pipeline.Sentencizer()(nlp.make_doc(document.text))
        spans = (parsed.char_span(m.start, m.end, m.label, alignment_mode="expand") for m in document.mentions)
        parsed.ents = spacy.util.filter_spans(spans)
        for sentence in parsed.sents:
            examples.append(Example(nlp.make_doc(sentence.text), sentence.as_doc()))
    nlp.add_pipe("ner")
    optimizer = nlp.initialize(lambda: examples[:2000])
    for _ in range(arguments.epochs):
        chosen = [example for example in examples if example.reference.ents or random.random() < 0.3]
        random.shuffle(chosen)
        for batch in spacy.util.minibatch(chosen, 32):
            nlp.update(batch, sgd=optimizer, drop=0.1)
    nlp.to_disk(arguments.out)


if __name__ == "__main__":
    main()
