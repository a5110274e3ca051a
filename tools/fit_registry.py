"""Fit the weights of the registry stage's decisions, and write registry/weights.toml.

python tools/fit_registry.py CANTEMIST [--model MODEL]

It learns from benchmarks/data: invented pathology reports, and the tumours of some training cases of CANTEMIST. Both
are model-labelled. Each decision is a softmax over candidates, of which any number may be right, and each weight is
drawn towards its value in registry_priors.toml. The score is fitted to decisions whose weights did not see the text.
"""

import argparse
import json
import sys
import tomllib
from collections import defaultdict
from pathlib import Path

import numpy as np

from codifica import Document
from codifica.batch.options import PipelineOptions
from codifica.corpora.splits import read_splits
from codifica.io.coded_tables import read_gold_reports
from codifica.io.terminal import print_table
from codifica.registry.codes import is_malignant
from codifica.registry.morphology import narrowed
from codifica.registry.stage import Registry, metastasis_features, score_features
from codifica.scoring.tumours import score_reports
from codifica.training.calibration import calibration_error

ROOT = Path(__file__).parent.parent
DATA, WEIGHTS = ROOT / "benchmarks/data", ROOT / "modeling/codifica/registry/weights.toml"
PRIORS = tomllib.loads((ROOT / "tools/registry_priors.toml").read_text(encoding="utf-8"))
GENRES, FOLDS = ("report", "case"), 5
#: The precision of the Gaussian prior on a weight that the genres share, and on what each adds to it.
SHARED_PENALTY, GENRE_PENALTY = 1.0, 2.0


def priors(decision, genre):
    table = PRIORS[decision]
    return {name: value for name, value in table.items() if name not in GENRES} | table.get(genre, {})


def fit(decision, groups):
    """Each group is a genre, its candidates' features, and whether each candidate is right."""
    groups = [group for group in groups if any(group[2]) and not all(group[2])]
    names = {name for _, rows, _ in groups for row in rows for name, value in row.items() if value}
    names = sorted(names.union(*(priors(decision, genre) for genre in GENRES)))
    inputs = np.array([[row.get(name, 0) for name in names] for _, rows, _ in groups for row in rows], float)
    genres = np.array([GENRES.index(genre) for genre, rows, _ in groups for _ in rows])
    owners = np.array([number for number, (_, rows, _) in enumerate(groups) for _ in rows])
    is_right = np.concatenate([right for _, _, right in groups])
    start = np.array([[priors(decision, genre).get(name, 0) for name in names] for genre in GENRES], float)
    # The shared change, then each genre's. The steps are Adagrad's.
    changes, squares = np.zeros((2, 3, len(names)))
    penalties = np.array([SHARED_PENALTY, GENRE_PENALTY, GENRE_PENALTY])[:, None]
    for _ in range(300):
        weights = start + changes[0] + changes[1:]
        odds = np.exp((inputs @ weights.T)[np.arange(len(inputs)), genres])
        errors = (
            odds / np.bincount(owners, odds)[owners] - odds * is_right / np.bincount(owners, odds * is_right)[owners]
        )
        by_genre = np.stack([errors * (genres == number) for number in range(len(GENRES))]) @ inputs
        gradient = np.vstack([by_genre.sum(0), by_genre]) + penalties * changes
        squares += gradient**2
        changes -= 0.3 * gradient / np.sqrt(squares + 1e-3)
    return {
        genre: dict(zip(names, its.round(2).tolist(), strict=True)) for genre, its in zip(GENRES, weights, strict=True)
    }


def yes_or_no(genre, features, is_yes):
    return genre, [features, {}], [is_yes, not is_yes]


def choices(finder, gold):
    """The groups that one text gives each decision but the score."""
    genre, golds = finder.report.genre, gold.tumours[: 1 if gold.is_case else None]
    for candidates, is_cancer in ((finder.malignant, True), (finder.benign, False)):
        tumours = [its for its in golds if is_malignant(its.morphology[0]) == is_cancer]
        if not candidates or (gold.is_case and not tumours):
            continue
        rows, findings = [its.features for its in candidates], [its.item for its in candidates]
        fits = [
            [
                narrowed(finding.morphology, its.topography[0], finding.description) in its.morphology
                for finding in findings
            ]
            for its in tumours
        ]
        right = np.any(fits, 0).tolist() if np.any(fits) else [bool(tumours)] * len(rows)
        yield "diagnosed", (genre, [*rows, {}], [*right, not tumours])
        if not tumours:
            continue
        yield "principal", (genre, rows, fits[0])
        finding = next(
            (its for its, _ in finder.ranker.ranked("principal", candidates) if fits[0][findings.index(its)]), None
        )
        if finding is None:
            continue
        # Of two tumours of one type, the finding may be either.
        tumours = [its for its, fit in zip(tumours, fits, strict=True) if fit[findings.index(finding)]]
        organs = finder.sites.organ_candidates(finding)
        right = [any(its.has_site(site.code) for its in tumours) for site, _ in organs]
        yield "organ", (genre, [its.features for its in organs], right)
        ranked = finder.ranker.ranked("organ", organs)
        if organ := next((site for site, _ in ranked if tumours[0].has_site(site.code)), None):
            subsites = finder.sites.subsite_candidates(finding, organ)
            best = next((code for code in tumours[0].topography if code in [its.code for its, _ in subsites]), None)
            yield "subsite", (genre, [its.features for its in subsites], [its.code == best for its, _ in subsites])
        if is_cancer and "metastatic" in tumours[0].others:
            features = metastasis_features(finder, finder.located(finding))
            yield "metastatic", yes_or_no(genre, features, bool(tumours[0].others["metastatic"]))


def fit_choices(groups):
    by_decision = defaultdict(list)
    for decision, group in groups:
        by_decision[decision].append(group)
    return {decision: fit(decision, its) for decision, its in by_decision.items()}


def scored_tumours(finder, gold):
    """The groups for the score. A case's first tumour must be its principal one, and no tumour is right twice."""
    left = list(gold.tumours)
    for number, diagnosis in enumerate(finder.diagnoses()):
        wanted = left[:1] if gold.is_case and number == 0 else left
        fits = [its for its in wanted if diagnosis.morphology in its.morphology and its.has_site(diagnosis.site.code)]
        left = [its for its in left if not fits or its is not fits[0]]
        yield yes_or_no(finder.report.genre, score_features(finder, diagnosis, number == 0), bool(fits))


def labelled_texts(corpus):
    texts = {document.id: document.text for split in read_splits(corpus).values() for document in split}
    gold = read_gold_reports(DATA / "cases.jsonl")
    for path in sorted(DATA.glob("reports-*.jsonl")):
        gold |= read_gold_reports(path)
        texts |= {row["id"]: row["text"] for row in map(json.loads, path.read_bytes().splitlines())}
    return gold, [Document(name, texts[name]) for name in gold]


def fit_all(analyses, gold):
    """The weights. Each analysis is left with the result of weights that did not see it."""
    start = {decision: {genre: priors(decision, genre) for genre in GENRES} for decision in PRIORS}
    folds = [analyses[number::FOLDS] for number in range(FOLDS)]

    def read(weights, fold, groups):
        return [
            group for its in fold for group in groups(Registry(weights=weights).read(its)[0], gold[its.document.id])
        ]

    def all_but(left_out, groups):
        return [group for number, its in enumerate(groups) if number != left_out for group in its]

    groups = [read(start, fold, choices) for fold in folds]
    unseen = [start | fit_choices(all_but(number, groups)) for number in range(FOLDS)]
    firsts = [read(weights, fold, scored_tumours) for weights, fold in zip(unseen, folds, strict=True)]
    for number, fold in enumerate(folds):
        Registry(weights=unseen[number] | {"score": fit("score", all_but(number, firsts))})(fold)
    return fit_choices(all_but(None, groups)) | {"score": fit("score", all_but(None, firsts))}


def write_weights(weights):
    lines = ["# Written by tools/fit_registry.py: each feature's weight, by decision and by genre."]
    for decision, genres in sorted(weights.items()):
        for genre, its in genres.items():
            lines += ["", f"[{decision}.{genre}]", *(f'"{name}" = {value}' for name, value in its.items() if value)]
    WEIGHTS.write_text("\n".join(lines) + "\n", encoding="utf-8")


def print_scores(documents, gold):
    for genre in GENRES:
        its = {name: report for name, report in gold.items() if report.is_case == (genre == "case")}
        rows = [{"measure": name, **row} for name, row in score_reports(its, documents).items()]
        firsts = [
            (its[name], tumours[0]) for name in its if its[name].reportable and (tumours := documents[name].tumours)
        ]
        right = [(row := report.agreement(tumour))["morphology"] and row["site"] for report, tumour in firsts]
        error = calibration_error(np.array([tumour.score for _, tumour in firsts]), np.array(right))
        print_table(rows, sys.stdout, f"{genre}s, cross-validated", f"calibration error {error:.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--model", default="cantemist")
    arguments = parser.parse_args()
    gold, documents = labelled_texts(arguments.corpus)
    analyses = PipelineOptions(arguments.model).build().analyse(documents)
    write_weights(fit_all(analyses, gold))
    print_scores({its.document.id: its.document for its in analyses}, gold)


if __name__ == "__main__":
    main()
