"""Documents a second, from text in to coded records out, on CANTEMIST's dev2. Run it on an idle machine.

Each path runs in a new process, with the same number of threads. The paths take turns for some rounds, so that a busy
minute slows them all, and each gets its median. A path with untrained heads gets no F1. If it is slow, it reads an even
sample of the documents, and its rate is scaled by characters to the whole split.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil

from codifica import Document, Mention
from codifica.batch.options import PipelineOptions, build_pipeline
from codifica.corpora.splits import read_splits
from codifica.io.exports.terminal import print_table
from codifica.scoring.tracks import strict_figures

Annotate = Callable[[list[Document]], Iterable[Document]]
LABEL = "MORFOLOGIA_NEOPLASIA"
WARM_UP = Document("", "La biopsia muestra un linfoma. " * 100)
#: A compact model is warmed up on invented reports, which start its other processes and build its tables of rules.
REPORTS = Path(__file__).parent / "data/reports-a.jsonl"


class Way(NamedTuple):
    #: The option that names its model.
    model: str
    #: It reads one document in so many.
    stride: int = 1
    int8: bool = False
    scout: bool = False
    device: str = "cpu"


PATHS = {
    "baseline": Way("bert", 16),
    "transformers pipeline": Way("bert", 16),
    "spaCy": Way("spacy"),
    "compact": Way("compact"),
    "compact, Python API": Way("compact"),
    "compact, one process": Way("compact"),
    "BERT-base, int8": Way("bert", 16, int8=True),
    "BERT-base, scout": Way("bert", 4, scout=True),
    "BERT-base, int8 and scout": Way("bert", int8=True, scout=True),
    "trained encoder": Way("encoder"),
    "trained encoder, int8": Way("encoder", int8=True),
    "trained encoder, int8 and scout": Way("encoder", int8=True, scout=True),
    "compact, GPU": Way("compact", device="cuda"),
    "BERT-base, GPU": Way("bert", device="cuda"),
}


def untrained_bert(name: str, gold: list[Document]):
    """The paper's model. Its heads are set to find nothing, which spares it the work of coding."""
    import codifica

    # Padding would only slow the baseline, and flatter the ratios.
    overrides = {"splits.dev": [], "encoder.name": name, "heads.padded": False}
    model = codifica.new_tagger("cantemist-multihead", gold, overrides=overrides)
    model.tag_head.bias.data[0] = 30
    return model


def transformers_pipeline(name: str) -> Annotate:
    from transformers import pipeline

    tagger = pipeline("token-classification", name, stride=200, aggregation_strategy="simple", device="cpu")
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

    way = PATHS[path]
    source = getattr(arguments, way.model)
    if peer := {"spaCy": spacy_pipeline, "transformers pipeline": transformers_pipeline}.get(path):
        return peer(source)
    if path in ("compact", "compact, one process"):
        return build_pipeline(PipelineOptions(source, workers=None if path == "compact" else 1)).annotate
    model = untrained_bert(source, gold) if way.model == "bert" else codifica.load(source)
    scout = arguments.compact if way.scout else None
    return codifica.accelerate(model.to(way.device), int8=way.int8, scout=scout).annotate


def measure(path: str, arguments: argparse.Namespace) -> dict[str, object]:
    gold = [Document.from_dict(record) for record in json.load(sys.stdin)]
    annotate, notes = load_path(path, arguments, gold), gold[:: PATHS[path].stride]
    if PATHS[path].model == "compact":
        reports = [Document("", json.loads(line)["text"]) for line in REPORTS.read_bytes().splitlines()]
        deque(annotate(reports * 18), maxlen=0)
    else:
        list(annotate([WARM_UP]))
    began = time.perf_counter()
    records = [document.to_dict() for document in annotate(notes)]
    seconds = time.perf_counter() - began
    share = sum(len(note.text) for note in notes) / sum(len(note.text) for note in gold)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // (2**20 if sys.platform == "darwin" else 2**10)
    megabytes += sum(worker.memory_info().rss for worker in psutil.Process().children()) // 2**20
    scores = {} if PATHS[path].model == "bert" else strict_figures("cantemist", gold, map(Document.from_dict, records))
    return {"documents/s": len(gold) * share / seconds, "peak MB": megabytes} | {k: v for k, v in scores.items() if v}


def is_wanted(path: str, arguments: argparse.Namespace) -> bool:
    way = PATHS[path]
    if path in ("baseline", "compact"):
        return True
    is_quick = way.model in ("compact", "spacy") or not arguments.quick
    return is_quick and (way.device == "cuda") == arguments.gpu and bool(getattr(arguments, way.model))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--compact", required=True, help="a compact model that was trained without dev2")
    parser.add_argument("--bert", default="google-bert/bert-base-multilingual-cased", help="any BERT-base encoder")
    parser.add_argument("--encoder", help="a model with a pretrained encoder, trained without dev2")
    parser.add_argument("--spacy", help="the output of train_spacy.py")
    parser.add_argument("--gpu", action="store_true", help="the GPU's paths, in place of the other ones on the CPU")
    parser.add_argument("--quick", action="store_true", help="only the baseline, spaCy and the compact model")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", default="2")
    parser.add_argument("--path", choices=PATHS, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.path:
        return print(json.dumps(measure(arguments.path, arguments)))

    gold = json.dumps([document.to_dict() for document in read_splits(arguments.corpus)["dev2"]]).encode()
    environment = os.environ | dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), arguments.threads)
    runs: dict[str, list[dict]] = {path: [] for path in PATHS if is_wanted(path, arguments)}
    for path in [*runs] * arguments.rounds:
        output = subprocess.check_output([sys.executable, *sys.argv, "--path", path], input=gold, env=environment)
        runs[path].append(json.loads(output.splitlines()[-1]))
        print(f"{path}: {runs[path][-1]['documents/s']:.2f} documents/s", file=sys.stderr)
    rates = {path: sorted(run["documents/s"] for run in path_runs) for path, path_runs in runs.items()}
    rows = [
        {
            "path": path,
            **runs[path][-1],
            "documents/s": median(path_rates),
            "least": path_rates[0],
            "most": path_rates[-1],
        }
        | {"ratio": median(path_rates) / median(rates["baseline"])}
        for path, path_rates in rates.items()
    ]
    print_table(rows, sys.stdout)


if __name__ == "__main__":
    main()
