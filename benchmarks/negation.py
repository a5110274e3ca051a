"""Word-level scope F1 on the NUBes sample. The cues were developed on its even-numbered files.

python benchmarks/negation.py NUBES.zip [--half development] [--model JOINT_MODEL]
"""

import argparse
from pathlib import Path

from codifica.scoring.ner_f1.span_f1 import Counts, total

import codifica
from codifica.core.task import NO_LOCAL_RULES
from codifica.corpora.splits import unpacked
from codifica.io.annotations.brat import read_brat
from codifica.pipeline.assertion import read_with
from codifica.pipeline.cues import Passage, cues_with, find_scopes
from codifica.text.segmentation import Segmentation, segment
from codifica.text.words import Words

FLAGS = {"negated": ("Neg", "NSCO"), "uncertain": ("Uncert", "USCO")}


def gold_scopes(annotations: Path, words: Words, cue_prefix: str) -> set[int]:
    """The words of the spans that a `Scope` or `DiscScope` relation ties to a cue of one kind."""
    lines = [line.split("\t") for line in annotations.read_text(encoding="utf-8").splitlines() if line]
    spans = {line[0]: line[1].replace(";", " ").split() for line in lines if line[0][0] == "T"}
    relations = [line[1].replace("Arg1:", "").replace("Arg2:", "").split() for line in lines if line[0][0] == "R"]
    chosen = {name for name, span in spans.items() if span[0].startswith(cue_prefix)}
    cues = set(chosen)
    for kind in ("Scope", "DiscScope"):
        chosen |= {name for relation, *pair in relations if relation == kind and chosen & set(pair) for name in pair}
    offsets = [[int(offset) for offset in spans[name][1:]] for name in chosen - cues]
    return {
        word for span in offsets for pair in zip(span[::2], span[1::2], strict=True) for word in words.touching(*pair)
    }


def rule_scopes(segmentation: Segmentation, flag: str) -> set[int]:
    found = set()
    for index, sentence in enumerate(segmentation.segments):
        passage = Passage(segmentation.words, read_with(segmentation, index), (), cues_with(NO_LOCAL_RULES))
        tokens = {token for scope in find_scopes(passage) if scope.flag == flag for token in scope.tokens}
        found |= {word for word in sentence.body if passage.places[word] in tokens}
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--half", choices=["development", "report"], default="report")
    parser.add_argument("--model", help="a model with MEDDOPROF's scope heads, to compare")
    arguments = parser.parse_args()
    model = codifica.load(arguments.model) if arguments.model else None
    counts: dict[tuple[str, str], list[Counts]] = {}
    with unpacked(arguments.corpus) as root:
        for document in read_brat(root)[arguments.half == "report" :: 2]:
            segmentation = segment(Words.from_text(document.text))
            words = segmentation.words
            # The full stops that segmentation adds are no words of the corpus.
            stops = {word for word in range(len(words)) if words.starts[word] == words.ends[word]}
            entities = model.annotate(document.text).entities if model else []
            for flag, (cue_prefix, entity) in FLAGS.items():
                found = {"rules": rule_scopes(segmentation, flag)}
                if model:
                    found["heads"] = {w for e in entities if e.label == entity for w in words.touching(e.start, e.end)}
                    found["both"] = found["rules"] | found["heads"]
                gold = gold_scopes(root / f"{document.id}.ann", words, cue_prefix)
                for name, predicted in found.items():
                    predicted, gold = predicted - stops, gold - stops
                    counts.setdefault((flag, name), []).append(Counts(len(predicted & gold), len(predicted), len(gold)))
    for (flag, name), by_document in counts.items():
        print(flag, name, {key: round(100 * value, 1) for key, value in total(by_document).scores().items()})


if __name__ == "__main__":
    main()
