"""The shared tasks' six tracks, scored by the official rules and strictly."""

import json
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import starmap
from pathlib import Path
from typing import Any

from codifica.core.errors import CodificaError
from codifica.core.record import Document, Mention
from codifica.corpora.splits import CLASS_FOLDERS, NER_FOLDERS, UNSPLIT, first_child, norm_table, read_splits, unpacked
from codifica.io.annotations.brat import distinct_codes, read_brat, read_brat_folders, unique_name
from codifica.io.annotations.submission import read_coding_table, read_norm_table
from codifica.io.files import numbered_lines
from codifica.io.reading import finished_notes, gathering
from codifica.scoring.coding_map.average_precision import mean_average_precision
from codifica.scoring.ids import RowWarnings
from codifica.scoring.ner_f1.span_f1 import LabelledSpan, count_matches, total

_OFFICIAL_TRACKS = {"cantemist": ("ner", "norm", "coding"), "meddoprof": ("ner", "class", "norm")}
#: The value that must be right in a mention, besides its offsets, in each track of spans.
_SPAN_TRACKS: dict[str, Callable[[Mention], str | None]] = {
    "ner": lambda mention: mention.label,
    # A binary attribute of that name is no class, and no model learns it.
    "class": lambda mention: value if isinstance(value := mention.attributes.get("class"), str) else None,
    "norm": lambda mention: mention.code,
}
_SpanPair = tuple[list[LabelledSpan], list[LabelledSpan]]


@dataclass
class AnnotationSet:
    """The gold or the predictions, track by track, since a submission's files for two tracks need not agree."""

    #: The mentions by track, and then by document.
    mentions: dict[str, Mapping[str, Sequence[Mention]]] = field(default_factory=dict)
    #: Each document's codes, best first. None where the coding track is not given.
    codes: Mapping[str, Sequence[str]] | None = None
    #: The documents whose text the model was trained on. None unless the predictions are records, which say so.
    seen_in_training: set[str] | None = None
    #: Each document's text, where the files have it.
    texts: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def from_documents(cls, documents: Iterable[Document], is_gold: bool = False) -> "AnnotationSet":
        """Collect the annotations of documents. A suggested code is a prediction, and never gold."""
        by_id = {document.id: document for document in documents}
        mentions = {name: document.mentions for name, document in by_id.items()}
        codes = {}
        for name, document in by_id.items():
            ranked = document.codes or distinct_codes(document.mentions)
            codes[name] = [scored.code for scored in ranked if not (is_gold and scored.suggested)]
        names_model = any(document.model for document in by_id.values())
        seen = {name for name, document in by_id.items() if document.seen_in_training} if names_model else None
        texts = {name: document.text for name, document in by_id.items()}
        return cls(dict.fromkeys(_SPAN_TRACKS, mentions), codes, seen, texts)

    @property
    def ids(self) -> list[str]:
        return sorted({name for track in (*self.mentions.values(), self.codes or {}) for name in track})

    def labelled_spans(self, track: str, document: str, unlabelled: bool = False) -> list[LabelledSpan]:
        """Return each mention's offsets and value in a track. One with no value is left out unless `unlabelled`."""
        values = ((m.offsets, _SPAN_TRACKS[track](m)) for m in self.mentions.get(track, {}).get(document, ()))
        return [(span, str(value or "")) for span, value in values if value or unlabelled]


def read_annotation_set(source: Path, split: str | None = None, is_gold: bool = False) -> AnnotationSet:
    """Read a submission, a split's folder, a BRAT folder or JSON Lines; or the named `split` of a corpus."""
    if split or (source.suffix.lower() not in ("", ".zip") and not source.is_dir()):
        splits = read_splits(source)
        # Data that has no splits is whichever one is asked for.
        documents = splits.get(UNSPLIT, splits.get(split or UNSPLIT))
        if documents is None:
            raise CodificaError(f"{source}: has no split {split!r}, only {', '.join(splits)}")
        return AnnotationSet.from_documents(finished_notes(documents, source) if is_gold else documents, is_gold)
    with unpacked(source) as root:
        # An archive often wraps everything in one folder.
        while len(inside := [path for path in root.iterdir() if path.name[0] not in "._"]) == 1:
            if not inside[0].is_dir() or inside[0].name in (*NER_FOLDERS, *CLASS_FOLDERS):
                break
            root = inside[0]
        if first_child(root, *NER_FOLDERS, *CLASS_FOLDERS) or norm_table(root):
            return _read_meddoprof_layout(root)
        return _read_cantemist_layout(root, source)


def document_places(annotations: AnnotationSet, source: Path) -> dict[str, str]:
    """Return where each document is in its source, and warn of the ids that a file of records repeats."""
    if source.is_dir() or source.suffix.lower() not in (".jsonl", ".json", ".ndjson"):
        return {name: f"{source}[{name}]" for name in annotations.ids}
    places: dict[str, str] = {}
    taken: dict[str, int] = {}
    warnings = RowWarnings()
    for place, line in numbered_lines(source):
        name = Document.from_dict(json.loads(line)).id
        if name in places:
            warnings.add(
                place, "the id of {} repeats; its records are paired with the other side's in order", places[name]
            )
        places[unique_name(name, taken)] = place
    warnings.log()
    scored = set(annotations.ids)
    return {name: place for name, place in places.items() if name in scored}


def _read_meddoprof_layout(root: Path) -> AnnotationSet:
    """Read whichever there are of a folder of labelled spans, a folder of their classes, and a table of their codes."""
    folders = {"ner": first_child(root, *NER_FOLDERS), "class": first_child(root, *CLASS_FOLDERS)}
    annotations = AnnotationSet()
    with gathering() as faults:
        with faults.noting():
            spans, classes = read_brat_folders(folders.values(), need_text=False)
            annotations.texts = {document.id: document.text for document in spans}
            for track, documents in (("ner", spans), ("class", classes)):
                if folders[track]:
                    annotations.mentions[track] = {document.id: document.mentions for document in documents}
        if table := norm_table(root):
            annotations.mentions["norm"] = read_norm_table(table, annotations.texts)
    for document in classes:
        for mention in document.mentions:
            mention.attributes["class"] = mention.label
    return annotations


def _read_cantemist_layout(root: Path, source: Path) -> AnnotationSet:
    """Read whichever there are of a BRAT folder and a table of each document's ranked codes."""
    tables = sorted(path for folder in (root, root / "cantemist-coding") for path in folder.glob("[!.]*coding.tsv"))
    table = first_child(root, "coding.tsv") or next(iter(tables), None)
    folder = first_child(root, "brat", "cantemist-norm", "cantemist-ner") or root
    if folder == root and any(root.glob("*/cantemist-n*")):
        raise CodificaError(f"{source}: holds several splits; name one with --split, or give its folder")
    with gathering() as faults:
        with faults.noting():
            documents = read_brat(folder, need_text=False)
        ranked = read_coding_table(table) if table else None
    if not table and not any(folder.rglob("*.[aA][nN][nN]")):
        raise CodificaError(f"{source}: holds no .ann file, coding table or norm table")
    annotations = AnnotationSet.from_documents(documents) if documents else AnnotationSet()
    if table:
        annotations.codes = ranked
    return annotations


def span_pairs(track: str, gold: AnnotationSet, predicted: AnnotationSet, strict: bool) -> list[_SpanPair]:
    """Return each gold document's predicted and gold spans. In strict NORM, a mention without a code counts too."""
    uncoded = strict and track == "norm"
    return [(predicted.labelled_spans(track, n, uncoded), gold.labelled_spans(track, n, uncoded)) for n in gold.ids]


def ranking_pairs(gold: AnnotationSet, predicted: AnnotationSet) -> list[tuple[Sequence[str], Sequence[str]]]:
    """Return each gold document's predicted codes, best first, and its gold codes."""
    return [((predicted.codes or {}).get(name, ()), (gold.codes or {}).get(name, ())) for name in gold.ids]


def score_tracks(
    task: str, gold: AnnotationSet, predicted: AnnotationSet, valid: Collection[str] | None = None
) -> dict[str, Any]:
    """Return the official figures of each track that both sides have, with the strict ones under `strict`."""
    known = {code.lower() for code in valid or ()}

    def is_valid(code: str) -> bool:
        return valid is None or code.lower() in known

    scores: dict[str, Any] = {}
    for track in _OFFICIAL_TRACKS.get(task) or _annotated_tracks(gold):
        if track == "coding" and gold.codes is not None and predicted.codes is not None:
            rankings = ranking_pairs(gold, predicted)
            # The official CANTEMIST scorer drops invalid codes, and documents that are then left with no prediction.
            kept = [([*filter(is_valid, ranked)], codes) for ranked, codes in rankings]
            official = mean_average_precision((ranked, codes) for ranked, codes in kept if ranked)
            scores[track] = {"map": official, "strict": {"map": mean_average_precision(rankings)}}
        elif track in gold.mentions and track in predicted.mentions:
            pairs = span_pairs(track, gold, predicted, strict=False)
            if (task, track) == ("meddoprof", "norm"):
                # The official MEDDOPROF scorer drops invalid codes, and documents that have no gold mention.
                pairs = [([s for s in spans if is_valid(s[1])], expected) for spans, expected in pairs if expected]
            strict = total(starmap(count_matches, span_pairs(track, gold, predicted, strict=True)))
            scores[track] = {**total(starmap(count_matches, pairs)).scores(), "strict": strict.scores()}
    return scores


def _annotated_tracks(gold: AnnotationSet) -> list[str]:
    tracks = [track for track in gold.mentions if any(gold.labelled_spans(track, name) for name in gold.ids)]
    return [*tracks, "coding"] if "norm" in tracks else tracks


def strict_figures(task: str, gold: Iterable[Document], predicted: Iterable[Document]) -> dict[str, float]:
    """Return the strict F1 or MAP of each track, in per cent, under the name that tables give it."""
    expected = AnnotationSet.from_documents(gold, is_gold=True)
    scores = score_tracks(task, expected, AnnotationSet.from_documents(predicted))
    return {
        "MAP" if track == "coding" else track.upper(): round(100 * row["strict"].get("f1", row["strict"].get("map")), 2)
        for track, row in scores.items()
    }
