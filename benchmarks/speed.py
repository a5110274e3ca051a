"""Documents a second, from text in to coded records out, on CANTEMIST's dev2. Run it on an idle machine.

Each path runs in a process of its own, with the same number of threads. A slow path reads only the first
documents; its rate is scaled by characters to the whole split, and it gets no F1.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from codifica import Document, Mention
from codifica.corpora.splits import read_splits
from codifica.outputs.terminal import print_table
from codifica.scoring.tracks import strict_figures

BERT_BASE = "google-bert/bert-base-multilingual-cased"
LABEL = "MORFOLOGIA_NEOPLASIA"
#: By path: the option that gives its model, and how many documents it reads.
PATHS = {
    "baseline": (None, 8),
    "transformers pipeline": (None, 8),
    "BERT-base, int8": (None, 16),
    "BERT-base, int8 and scout": ("compact", 50),
    "trained encoder": ("encoder", 12),
    "trained encoder, int8 and scout": ("encoder", None),
    "spaCy": ("spacy", None),
    "compact": ("compact", None),
}
Annotate = Callable[[list[Document]], list[Document]]


def untrained_bert(gold: list[Document]):
    """The paper's model. Its heads are untrained, and set to find nothing, which only flatters the baseline."""
    import codifica

    splits = {"splits.dev": [], "encoder.name": BERT_BASE}
    model = codifica.new_tagger("cantemist-multihead", gold, overrides=splits)
    model.tag_head.bias.data[0] = 30
    return model


def transformers_pipeline() -> Annotate:
    from transformers import pipeline

    tagger = pipeline("token-classification", BERT_BASE, stride=200, aggregation_strategy="simple", device="cpu")
    tagger.model.classifier.bias.data[0] = 30
    return lambda notes: [note for note in notes if tagger(note.text, ignore_labels=["LABEL_0"]) is not None]


def spacy_pipeline(folder: str) -> Annotate:
    import spacy

    nlp = spacy.load(folder)
    return lambda notes: [
        Document(note.id, note.text, [Mention(e.start_char, e.end_char, e.text, LABEL) for e in found.ents])
        for note, found in zip(notes, nlp.pipe((note.text for note in notes), batch_size=32), strict=True)
    ]


def load_path(path: str, arguments: argparse.Namespace, gold: list[Document]) -> Annotate:
    import codifica

    if path == "spaCy":
        return spacy_pipeline(arguments.spacy)
    if path == "transformers pipeline":
        return transformers_pipeline()
    if path == "compact":
        return codifica.load(arguments.compact).annotate
    model = codifica.load(arguments.encoder) if path.startswith("trained") else untrained_bert(gold)
    return codifica.accelerate(
        model, int8="int8" in path, scout=arguments.compact if "scout" in path else None
    ).annotate


def peak_megabytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // (2**20 if sys.platform == "darwin" else 2**10)


def measure(path: str, arguments: argparse.Namespace) -> dict[str, object]:
    gold = [Document.from_dict(record) for record in json.load(sys.stdin)]
    annotate, notes = load_path(path, arguments, gold), gold[: PATHS[path][1]]
    annotate([Document("", "Biopsia de un linfoma.")])
    began = time.perf_counter()
    records = [document.to_dict() for document in annotate(notes)]
    seconds = time.perf_counter() - began
    share = sum(len(note.text) for note in notes) / sum(len(note.text) for note in gold)
    scores = strict_figures("cantemist", gold, map(Document.from_dict, records)) if share == 1 else {}
    return {"documents/s": len(gold) * share / seconds, "peak MB": peak_megabytes()} | {
        k: v or None for k, v in scores.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--compact", required=True, help="a compact model that was trained without dev2")
    parser.add_argument("--encoder", help="a model with a pretrained encoder, trained without dev2")
    parser.add_argument("--spacy", help="the output of train_spacy.py")
    parser.add_argument("--threads", default="2")
    parser.add_argument("--path", choices=PATHS, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.path:
        return print(json.dumps(measure(arguments.path, arguments)))

    gold = json.dumps([document.to_dict() for document in read_splits(arguments.corpus)["dev2"]]).encode()
    environment = os.environ | dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), arguments.threads)
    rows = []
    for path, (option, _) in PATHS.items():
        if option is None or getattr(arguments, option):
            output = subprocess.check_output([sys.executable, *sys.argv, "--path", path], input=gold, env=environment)
            rows.append({"path": path} | json.loads(output.splitlines()[-1]))
            rows[-1]["ratio"] = rows[-1]["documents/s"] / rows[0]["documents/s"]
    print_table(rows, sys.stdout)
    began = time.perf_counter()
    first_note = [sys.executable, "-m", "codifica", "annotate", "-"]
    subprocess.run(first_note, input=b"Linfoma.", env=environment, capture_output=True, check=True)
    print(f"first result from a cold start: {time.perf_counter() - began:.1f} s")


if __name__ == "__main__":
    main()
