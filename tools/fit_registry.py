"""Fit everything that the registry stage has learned, and write registry/parts.toml and registry/weights.toml.

python tools/fit_registry.py CANTEMIST CODIESP [--model MODEL]

It learns from benchmarks/data, which has invented pathology reports and the tumours of some training cases of
CANTEMIST, all model-labelled. CodiEsp only lends the words of its training cases, as texts that are no reports.

Each decision is a softmax over candidates, of which any number may be right, and each weight is drawn towards its
value in registry_priors.toml. The score is fitted to the rows that come from models which did not see the layout.
"""

import argparse
import json
import sys
import tomllib
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
from fit_parts import DATA, FOLDS, ROOT, fit_part_models, fold_of, labelled_reports, write_part_models
from scipy.optimize import minimize
from scipy.sparse import csr_array

from codifica import Document, Tumour
from codifica.batch.options import PipelineOptions
from codifica.core.record import DOCUMENT_TYPES
from codifica.corpora.splits import read_splits
from codifica.io.annotations.coded_tables import GoldReport, plain_field, read_gold_reports
from codifica.io.exports.terminal import print_table
from codifica.pipeline.analysis import Analysis
from codifica.registry.codes import is_malignant
from codifica.registry.confidence import field_features
from codifica.registry.fields import applies, field_candidates
from codifica.registry.findings import find_findings
from codifica.registry.stage import Registry
from codifica.registry.tumours import TumourFinder
from codifica.scoring.tumours import score_reports
from codifica.training.scores import calibration_error

WEIGHTS = ROOT / "modeling/codifica/registry/weights.toml"
PRIORS = tomllib.loads((ROOT / "tools/registry_priors.toml").read_text(encoding="utf-8"))
#: The precision of the Gaussian prior on a weight that the genres share, and on what each adds to it.
SHARED_PENALTY, GENRE_PENALTY = 1.0, 2.0
#: It is so many times greater for a weight that has a prior of its own.
PRIOR_CONFIDENCE = 2.5
#: A feature without a prior must occur in so many choices.
FEWEST_CHOICES = 4
#: The sets that are scored apart, by the first letter of their ids. benchmarks/data/README.md describes them.
SETS = {
    "printouts whose errors were never read": "UV",
    "other printouts": "GHIJKLNOPQRSWX",
    "short reports": "ABCEF",
    "short traps": "MT",
    "cases": "c",
}


class Choice(NamedTuple):
    genre: str
    #: The features of each candidate, and whether it is right.
    rows: list[dict]
    right: list[bool]


def priors(decision, genre):
    table = PRIORS[decision]
    return {name: value for name, value in table.items() if name not in DOCUMENT_TYPES} | table.get(genre, {})


def fit(decision, choices):
    """Return each genre's weights for a decision, by maximum a posteriori."""
    choices = [choice for choice in choices if any(choice.right) and not all(choice.right)]
    counts = Counter(name for choice in choices for name in {n for row in choice.rows for n, x in row.items() if x})
    names = {name for name, count in counts.items() if count >= FEWEST_CHOICES}
    names = sorted(names.union(*(priors(decision, genre) for genre in DOCUMENT_TYPES)))
    columns = {name: column for column, name in enumerate(names)}
    rows = [(DOCUMENT_TYPES.index(choice.genre), row) for choice in choices for row in choice.rows]
    values, *places = zip(
        *(
            (float(value), number, genre * len(names) + columns[name])
            for number, (genre, row) in enumerate(rows)
            for name, value in row.items()
            if value and name in columns
        ),
        strict=True,
    )
    inputs = csr_array((values, places), (len(rows), len(DOCUMENT_TYPES) * len(names)))
    owners = np.repeat(np.arange(len(choices)), [len(choice.rows) for choice in choices])
    is_right = np.concatenate([choice.right for choice in choices])
    start = np.array([[priors(decision, genre).get(name, 0) for name in names] for genre in DOCUMENT_TYPES], float)
    penalties = np.array([SHARED_PENALTY, GENRE_PENALTY, GENRE_PENALTY])[:, None]
    penalties = penalties * np.where(start.any(0), PRIOR_CONFIDENCE, 1)

    def loss_and_gradient(flat):
        """`flat` has the change that the genres share, and then each genre's."""
        changes = flat.reshape(3, -1)
        odds = np.exp(inputs @ (start + changes[0] + changes[1:]).ravel())
        totals, right = np.bincount(owners, odds), np.bincount(owners, odds * is_right)
        by_genre = (inputs.T @ (odds / totals[owners] - odds * is_right / right[owners])).reshape(2, -1)
        loss = np.log(totals / right).sum() + (penalties * changes**2).sum() / 2
        return loss, (np.vstack([by_genre.sum(0), by_genre]) + penalties * changes).ravel()

    changes = minimize(loss_and_gradient, np.zeros(3 * len(names)), jac=True, method="L-BFGS-B").x.reshape(3, -1)
    weights = (start + changes[0] + changes[1:]).round(2).tolist()
    return {
        genre: {name: weight for name, weight in zip(names, own, strict=True) if abs(weight) >= 0.1}
        for genre, own in zip(DOCUMENT_TYPES, weights, strict=True)
    }


def yes_or_no(genre, features, is_yes):
    return Choice(genre, [features, {}], [is_yes, not is_yes])


def finding_choices(finder, gold):
    """Yield the choices of whether a tumour is diagnosed, which finding is the principal one, and where it is."""
    genre, coded = finder.report.genre, gold.tumours[: 1 if gold.is_case else None]
    for candidates, is_cancer in ((finder.malignant, True), (finder.benign, False)):
        tumours = [its for its in coded if is_malignant(its.morphology[0]) == is_cancer]
        if not candidates or (gold.is_case and not tumours):
            continue
        rows, findings = [its.features for its in candidates], [its.item for its in candidates]
        fits = [[finding.morphology_at(its.topography[0]) in its.morphology for finding in findings] for its in tumours]
        right = np.any(fits, 0).tolist() if np.any(fits) else [bool(tumours)] * len(rows)
        yield "diagnosed", Choice(genre, [*rows, {}], [*right, not tumours])
        if not tumours:
            continue
        yield "principal", Choice(genre, rows, fits[0])
        finding = next((its for its, _ in finder.principals[is_cancer] if fits[0][findings.index(its)]), None)
        if finding is not None:
            # Of two tumours of one type, the finding may be either.
            own = [its for its, fit in zip(tumours, fits, strict=True) if fit[findings.index(finding)]]
            yield from site_choices(finder, finding, own)


def site_choices(finder, finding, tumours):
    genre, organs = finder.report.genre, finder.sites.organ_candidates(finding)
    right = [any(its.has_site(site.code) for its in tumours) for site, _ in organs]
    yield "organ", Choice(genre, [its.features for its in organs], right)
    ranked = finder.ranker.ranked("organ", organs)
    if organ := next((site for site, _ in ranked if tumours[0].has_site(site.code)), None):
        subsites = finder.sites.subsite_candidates(finding, organ)
        best = next((code for code in tumours[0].topography if code in [its.code for its, _ in subsites]), None)
        yield "subsite", Choice(genre, [its.features for its in subsites], [its.code == best for its, _ in subsites])
    if finding.morphology[5] == "3" and "metastatic" in tumours[0].others:
        features = finder.metastasis_features(finder.located(finding))
        yield "metastatic", yes_or_no(genre, features, bool(tumours[0].others["metastatic"]))


def as_row(diagnosis):
    fields = {name: diagnosis.choices[name].value for name in ("grade", "laterality", "tnm")}
    return Tumour(diagnosis.morphology, diagnosis.site.code, **fields, metastatic=diagnosis.is_metastatic)


def value_choices(finder, gold):
    """Yield the choice of each field and fact, for each tumour that is found at a coded tumour's site."""
    diagnoses = finder.diagnoses() if gold.tumours else []
    for diagnosis in diagnoses[: 1 if gold.is_case else None]:
        coded, subject = gold.best_fit(as_row(diagnosis)), diagnosis.as_subject(diagnoses)
        if not coded.has_site(diagnosis.site.code) or diagnosis.morphology[:3] not in [m[:3] for m in coded.morphology]:
            continue
        # Labellers gave the facts of benign tumours only now and then.
        facts = coded.facts if is_malignant(diagnosis.morphology) else {}
        for name, wanted in (coded.others | facts).items():
            if name in diagnosis.choices and applies(name, subject):
                candidates = field_candidates(name, subject, finder.values)
                values = [stated.value if stated else None for stated, _ in candidates]
                right = [
                    plain_field(its) == plain_field(wanted) if name in coded.others else its == wanted for its in values
                ]
                yield "value", Choice(finder.report.genre, [its.features for its in candidates], right)


def score_choices(finder, gold):
    """Yield whether each field of each row is right, as far as its first wrong one."""
    for number, diagnosis in enumerate(finder.diagnoses()):
        row = as_row(diagnosis)
        kin = [its for its in gold.tumours if is_malignant(its.morphology[0]) == is_malignant(row.morphology)]
        # A case's first row must be its principal tumour.
        agreement = GoldReport(True, kin, gold.is_case and number == 0).agreement(row) if kin else {}
        agreement |= {
            "diagnosed": len(kin) > (number if is_malignant(row.morphology) else 0),
            "topography": agreement.get("subsite"),
        }
        for name, features in field_features(finder, diagnosis, number == 0).items():
            if name in agreement:
                yield "score", yes_or_no(finder.report.genre, features, agreement[name])
                if not agreement[name]:
                    break


class Text(NamedTuple):
    analysis: Analysis
    gold: GoldReport
    fold: int


def labelled_texts(rows, cantemist, model):
    gold = read_gold_reports(DATA / "cases.jsonl")
    cases = {case.id: case.text for split in read_splits(cantemist).values() for case in split}
    rows = [*rows, *({"id": name, "text": cases[name]} for name in gold)]
    for path in (*DATA.glob("reports-*.jsonl"), *DATA.glob("printouts-*.jsonl")):
        gold |= read_gold_reports(path)
    pipeline = PipelineOptions(model, workers=1).build()
    del pipeline.stages["registry"]
    analyses = [pipeline.analyse([Document(row["id"], row["text"])])[0] for row in rows]
    return [Text(analysis, gold[row["id"]], fold_of(row)) for analysis, row in zip(analyses, rows, strict=True)]


def fit_weights(texts, part_models):
    """Return the weights. Each text's document is left with the result of models that did not see its layout."""
    start = {decision: {genre: priors(decision, genre) for genre in DOCUMENT_TYPES} for decision in PRIORS}
    # The last of each of these lists is fitted on every fold.
    weights = [dict(start) for _ in range(FOLDS + 1)]
    read = []
    for text in texts:
        report = Registry(part_models=part_models[text.fold]).report(text.analysis)
        read.append((report, find_findings(text.analysis, report)))
    # Each step's choices depend on the weights of the steps before it.
    for choices_of in (finding_choices, value_choices, score_choices):
        choices = defaultdict(list)
        for text, (report, findings) in zip(texts, read, strict=True):
            finder = TumourFinder(report, findings, Registry(weights=weights[text.fold]).ranker(report))
            for decision, choice in choices_of(finder, text.gold):
                choices[decision].append((text.fold, choice))
        for fold, fitted in enumerate(weights):
            fitted |= {name: fit(name, [its for own, its in listed if own != fold]) for name, listed in choices.items()}
    for text in texts:
        Registry(weights=weights[text.fold], part_models=part_models[text.fold])([text.analysis])
    return weights[-1]


def write_weights(weights):
    lines = ["# Written by tools/fit_registry.py: each feature's weight, by decision and by genre."]
    for decision, genres in sorted(weights.items()):
        for genre, own in genres.items():
            lines += ["", f"[{decision}.{genre}]", *(f"{json.dumps(name)} = {value}" for name, value in own.items())]
    WEIGHTS.write_text("\n".join(lines) + "\n", encoding="utf-8")


def print_scores(title, texts):
    gold = {text.analysis.document.id: text.gold for text in texts}
    documents = {text.analysis.document.id: text.analysis.document for text in texts}
    firsts = [(gold[name], document.tumours[0]) for name, document in documents.items() if document.reportable]
    right = [coded.reportable and all(coded.agreement(tumour).values()) for coded, tumour in firsts]
    error = calibration_error(np.array([tumour.score for _, tumour in firsts]), np.array(right))
    rows = [{"measure": name, **row} for name, row in score_reports(gold, documents).items()]
    print_table(rows, sys.stdout, f"{len(texts)} {title}, cross-validated", f"calibration error {error:.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cantemist", type=Path)
    parser.add_argument("codiesp", type=Path)
    parser.add_argument("--model", default="cantemist")
    arguments = parser.parse_args()
    rows = labelled_reports()
    cases = [case.text for corpus in (arguments.cantemist, arguments.codiesp) for case in read_splits(corpus)["train"]]
    part_models = fit_part_models(rows, cases)
    write_part_models(part_models[-1])
    texts = labelled_texts(rows, arguments.cantemist, arguments.model)
    write_weights(fit_weights(texts, part_models))
    for title, letters in SETS.items():
        print_scores(title, [text for text in texts if text.analysis.document.id[0] in letters])


if __name__ == "__main__":
    main()
