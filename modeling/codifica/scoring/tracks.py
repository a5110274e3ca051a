"""The shared tasks' six tracks, scored by the official rules and strictly."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from codifica.core.errors import CodificaError
from codifica.core.record import Document, Mention
from codifica.corpora.layouts import CLASS_FOLDERS, NER_FOLDERS, child, norm_table, unpacked
from codifica.corpora.splits import choose_split, read_splits
from codifica.io.annotations.brat import codes_of, read_brat, read_brat_folders
from codifica.io.annotations.submission import read_coding_table, read_norm_table
from codifica.io.reading import gathering, labelled
from codifica.scoring.coding_map.average_precision import mean_average_precision
from codifica.scoring.ner_f1.span_f1 import Counts, LabelledSpan, count_matches, total

# MERGED One side of an evaluation, gold or predicted, track by track.

#: What each span track asks of a mention.
SPAN_TRACKS: dict[str, Callable[[Mention], str | None]] = {
    "ner": lambda mention: mention.label,
    # A binary attribute of that name is no class, and no model learns it.
    "class": lambda mention: value if isinstance(value := mention.attributes.get("class"), str) else None,
    "norm": lambda mention: mention.code,
}


@dataclass
class AnnotationSet:
    """A submission gives each track in files of its own, which need not agree, so the tracks are kept apart."""

    #: By track, then by document.
    mentions: dict[str, Mapping[str, Sequence[Mention]]] = field(default_factory=dict)
    #: Each document's codes, best first. None where the coding track is not given.
    codes: Mapping[str, Sequence[str]] | None = None

    #: Of predictions that are records: the documents whose text the model was trained on. None for other forms.
    seen_in_training: set[str] | None = None
    #: Of gold that has its texts, by document.
    texts: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, documents: Iterable[Document], is_gold: bool = False) -> "AnnotationSet":
        """A suggested code is a prediction, and never gold."""
        by_id = {document.id: document for document in documents}
        mentions = {name: document.mentions for name, document in by_id.items()}
        codes = {
            name: [its.code for its in document.codes or codes_of(document.mentions) if not (is_gold and its.suggested)]
            for name, document in by_id.items()
        }
        names_model = any(document.model for document in by_id.values())
        seen = {name for name, document in by_id.items() if document.seen_in_training} if names_model else None
        texts = {name: document.text for name, document in by_id.items()}
        return cls(dict.fromkeys(SPAN_TRACKS, mentions), codes, seen, texts)

    @property
    def ids(self) -> list[str]:
        return sorted({name for track in (*self.mentions.values(), self.codes or {}) for name in track})

    def labelled_spans(self, track: str, document: str, unlabelled: bool = False) -> list[LabelledSpan]:
        """With `unlabelled`, also the mentions of which the track's field is empty."""
        values = ((m.offsets, SPAN_TRACKS[track](m)) for m in self.mentions.get(track, {}).get(document, ()))
        return [(span, str(value or "")) for span, value in values if value or unlabelled]


def read_annotation_set(source: Path, split: str | None = None, is_gold: bool = False) -> AnnotationSet:
    """Read a submission, a split's folder, a BRAT folder or JSON Lines; or the named `split` of a corpus."""
    if split or (source.suffix.lower() not in ("", ".zip") and not source.is_dir()):
        documents = choose_split(read_splits(source), split, source)
        return AnnotationSet.of(labelled(documents, source) if is_gold else documents, is_gold)
    with unpacked(source) as root:
        # An archive often wraps everything in one folder.
        while len(inside := [path for path in root.iterdir() if path.name[0] not in "._"]) == 1:
            if not inside[0].is_dir() or inside[0].name in (*NER_FOLDERS, *CLASS_FOLDERS):
                break
            root = inside[0]
        if child(root, *NER_FOLDERS, *CLASS_FOLDERS) or norm_table(root):
            return _read_three_layers(root)
        return _read_brat_and_ranking(root, source)


def _read_three_layers(root: Path) -> AnnotationSet:
    annotations = AnnotationSet()
    folders = {track: child(root, *names) for track, names in (("ner", NER_FOLDERS), ("class", CLASS_FOLDERS))}
    layers: dict[str, list[Document]] = {}
    with gathering() as faults:
        with faults.noting():
            layers = dict(zip(folders, read_brat_folders(folders.values(), need_text=False), strict=True))
        for track, documents in layers.items():
            if folders[track]:
                annotations.mentions[track] = {document.id: document.mentions for document in documents}
        if table := norm_table(root):
            annotations.mentions["norm"] = read_norm_table(table, {its.id: its.text for its in layers.get("ner", ())})
    annotations.texts = {document.id: document.text for document in layers["ner"]}
    for document in layers["class"]:
        for mention in document.mentions:
            mention.attributes["class"] = mention.label
    return annotations


def _read_brat_and_ranking(root: Path, source: Path) -> AnnotationSet:
    tables = sorted(path for folder in (root, root / "cantemist-coding") for path in folder.glob("[!.]*coding.tsv"))
    table = child(root, "coding.tsv") or next(iter(tables), None)
    folder = child(root, "brat", "cantemist-norm", "cantemist-ner") or root
    if folder == root and any(root.glob("*/cantemist-n*")):
        raise CodificaError(f"{source}: holds several splits; name one with --split, or give its folder")
    with gathering() as faults:
        with faults.noting():
            documents = read_brat(folder, need_text=False)
        ranked = read_coding_table(table) if table else None
    if not table and not any(folder.rglob("*.[aA][nN][nN]")):
        raise CodificaError(f"{source}: holds no .ann file, coding table or norm table")
    annotations = AnnotationSet.of(documents) if documents else AnnotationSet()
    if table:
        annotations.codes = ranked
    return annotations


# MERGED The shared tasks' six tracks, by the official rules and strictly.

OFFICIAL_TRACKS = {"cantemist": ("ner", "norm", "coding"), "meddoprof": ("ner", "class", "norm")}


def tracks_of(task: str, gold: AnnotationSet) -> Sequence[str]:
    """A shared task's own tracks; for another corpus, all that its gold has."""
    if task in OFFICIAL_TRACKS:
        return OFFICIAL_TRACKS[task]
    spans = [track for track in gold.mentions if any(gold.labelled_spans(track, name) for name in gold.ids)]
    return [*spans, "coding"] if "norm" in spans else spans


def strict_counts(track: str, gold: AnnotationSet, predicted: AnnotationSet) -> list[Counts]:
    """In NORM, a mention without a code counts too."""
    return _counts(track, gold, predicted, track == "norm")


def _counts(track: str, gold: AnnotationSet, predicted: AnnotationSet, unlabelled: bool) -> list[Counts]:
    return [count_matches(*(its.labelled_spans(track, n, unlabelled) for its in (predicted, gold))) for n in gold.ids]


def rankings(gold: AnnotationSet, predicted: AnnotationSet) -> list[tuple[Sequence[str], Sequence[str]]]:
    return [((predicted.codes or {}).get(name, ()), (gold.codes or {}).get(name, ())) for name in gold.ids]


def score_tracks(
    task: str, gold: AnnotationSet, predicted: AnnotationSet, valid: Collection[str] | None = None
) -> dict[str, Any]:
    """Each track that both sides have: its official figures, with the strict ones under `strict`."""
    known = None if valid is None else {code.lower() for code in valid}
    scores: dict[str, Any] = {}
    for track in tracks_of(task, gold):
        if track == "coding" and gold.codes is not None and predicted.codes is not None:
            pairs = rankings(gold, predicted)
            kept = [([c for c in ranked if known is None or c.lower() in known], codes) for ranked, codes in pairs]
            official = mean_average_precision(pair for pair in kept if pair[0])
            scores[track] = {"map": official, "strict": {"map": mean_average_precision(pairs)}}
        elif track in gold.mentions and track in predicted.mentions:
            strict, counts = strict_counts(track, gold, predicted), _counts(track, gold, predicted, False)
            if (task, track) == ("meddoprof", "norm"):
                counts = _lenient_norm_counts(gold, predicted, known)
            scores[track] = {**total(counts).scores(), "strict": total(strict).scores()}
    return scores


def _lenient_norm_counts(gold: AnnotationSet, predicted: AnnotationSet, known: Collection[str] | None) -> list[Counts]:
    """The official MEDDOPROF scorer drops invalid codes, and documents that have no gold mention."""
    counts = []
    for name in gold.ids:
        found = [item for item in predicted.labelled_spans("norm", name) if known is None or item[1].lower() in known]
        if expected := gold.labelled_spans("norm", name):
            counts.append(count_matches(found, expected))
    return counts


def strict_figures(task: str, gold: Iterable[Document], predicted: Iterable[Document]) -> dict[str, float]:
    """The headline figure of each track, in per cent, under the name that tables give it."""
    scores = score_tracks(task, AnnotationSet.of(gold, is_gold=True), AnnotationSet.of(predicted))
    return {
        "MAP" if track == "coding" else track.upper(): round(100 * its["strict"].get("f1", its["strict"].get("map")), 2)
        for track, its in scores.items()
    }
