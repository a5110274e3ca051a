"""Fit everything that the registry stage has learned, and write registry/parts.toml and registry/weights.toml.

python tools/fit_registry.py CANTEMIST CODIESP [--model MODEL]

It learns from benchmarks/data, which has invented pathology reports and the tumours of some training cases of
CANTEMIST, all model-labelled. CodiEsp's training cases serve only as examples of texts that are no reports.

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
from codifica.core.task import NO_LOCAL_RULES
from codifica.corpora.splits import read_splits
from codifica.io.exports.terminal import print_table
from codifica.pipeline.analysis import Analysis
from codifica.registry.codes import is_malignant
from codifica.registry.confidence import score_features
from codifica.registry.fields import field_candidates
from codifica.registry.findings import find_findings
from codifica.registry.report import Report
from codifica.registry.stage import Registry
from codifica.registry.tumours import TumourFinder
from codifica.scoring.tumours import GoldReport, comparable_field, read_gold_reports, score_reports
from codifica.training.scores import calibration_error

WEIGHTS = ROOT / "modeling/codifica/registry/weights.toml"
PRIORS = tomllib.loads((ROOT / "tools/registry_priors.toml").read_text(encoding="utf-8"))
#: The precision of the Gaussian prior on a weight that the document types share, and on what each adds to it.
SHARED_PENALTY, TYPE_PENALTY = 1.0, 2.0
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
    """One training example of a decision."""

    document_type: str
    #: The features of each candidate, and whether it is right.
    rows: list[dict]
    right: list[bool]


def priors(decision, document_type):
    """Return the value that each weight of a decision is drawn towards, in reports or in cases."""
    table = PRIORS[decision]
    return {name: value for name, value in table.items() if name not in DOCUMENT_TYPES} | table.get(document_type, {})


def fit(decision, choices):
    """Return each document type's weights for a decision, by maximum a posteriori."""
    choices = [choice for choice in choices if any(choice.right) and not all(choice.right)]
    counts = Counter()
    for choice in choices:
        counts.update({name for row in choice.rows for name, value in row.items() if value})
    names = {name for name, count in counts.items() if count >= FEWEST_CHOICES}
    names = sorted(names.union(*(priors(decision, document_type) for document_type in DOCUMENT_TYPES)))
    columns = {name: column for column, name in enumerate(names)}
    rows = [(DOCUMENT_TYPES.index(choice.document_type), row) for choice in choices for row in choice.rows]
    values, *places = zip(
        *(
            (float(value), number, document_type * len(names) + columns[name])
            for number, (document_type, row) in enumerate(rows)
            for name, value in row.items()
            if value and name in columns
        ),
        strict=True,
    )
    inputs = csr_array((values, places), (len(rows), len(DOCUMENT_TYPES) * len(names)))
    owners = np.repeat(np.arange(len(choices)), [len(choice.rows) for choice in choices])
    is_right = np.concatenate([choice.right for choice in choices])
    start = np.array(
        [[priors(decision, document_type).get(name, 0) for name in names] for document_type in DOCUMENT_TYPES], float
    )
    penalties = np.array([SHARED_PENALTY, TYPE_PENALTY, TYPE_PENALTY])[:, None]
    penalties = penalties * np.where(start.any(0), PRIOR_CONFIDENCE, 1)

    def loss_and_gradient(flat):
        """Return the loss and its gradient. `flat` has the shared change to the priors, and then each type's own."""
        changes = flat.reshape(3, -1)
        odds = np.exp(inputs @ (start + changes[0] + changes[1:]).ravel())
        totals, right = np.bincount(owners, odds), np.bincount(owners, odds * is_right)
        by_type = (inputs.T @ (odds / totals[owners] - odds * is_right / right[owners])).reshape(2, -1)
        loss = np.log(totals / right).sum() + (penalties * changes**2).sum() / 2
        return loss, (np.vstack([by_type.sum(0), by_type]) + penalties * changes).ravel()

    changes = minimize(loss_and_gradient, np.zeros(3 * len(names)), jac=True, method="L-BFGS-B").x.reshape(3, -1)
    weights = (start + changes[0] + changes[1:]).round(2).tolist()
    return {
        document_type: {name: weight for name, weight in zip(names, fitted, strict=True) if abs(weight) >= 0.1}
        for document_type, fitted in zip(DOCUMENT_TYPES, weights, strict=True)
    }


def yes_or_no(document_type, features, is_yes):
    return Choice(document_type, [features, {}], [is_yes, not is_yes])


def finding_choices(finder, gold):
    """Yield the choices of whether a tumour is diagnosed, which finding is the principal one, and where it is."""
    document_type, coded = finder.report.document_type, gold.tumours[: 1 if gold.is_case else None]
    for candidates, is_cancer in ((finder.malignant, True), (finder.benign, False)):
        tumours = [tumour for tumour in coded if is_malignant(tumour.morphology[0]) == is_cancer]
        if not candidates or (gold.is_case and not tumours):
            continue
        rows = list(candidates.values())
        fits = [[has_morphology(finding, tumour) for finding in candidates] for tumour in tumours]
        right = np.any(fits, 0).tolist() if np.any(fits) else [bool(tumours)] * len(rows)
        yield "diagnosed", Choice(document_type, [*rows, {}], [*right, not tumours])
        if not tumours:
            continue
        yield "principal", Choice(document_type, rows, fits[0])
        ranked = (finding for finding, _ in finder.principals[is_cancer])
        if best := next((finding for finding in ranked if has_morphology(finding, tumours[0])), None):
            # Of two tumours of one type, the finding may be either.
            yield from site_choices(finder, best, [tumour for tumour in tumours if has_morphology(best, tumour)])


def has_morphology(finding, coded):
    """Return whether a finding, at a coded tumour's site, has one of the morphologies that are right for it."""
    return finding.morphology_at(coded.topography[0]) in coded.morphology


def site_choices(finder, finding, tumours):
    """Yield the choices of a finding's organ and subsite, and of whether its specimen is a metastasis."""
    document_type, organs = finder.report.document_type, finder.sites.organ_candidates(finding)
    right = [any(tumour.has_site(site.code) for tumour in tumours) for site in organs]
    yield "organ", Choice(document_type, list(organs.values()), right)
    ranked = finder.ranker.ranked("organ", organs)
    if organ := next((site for site, _ in ranked if tumours[0].has_site(site.code)), None):
        subsites = finder.sites.subsite_candidates(finding, organ)
        codes = [site.code for site in subsites]
        best = next((code for code in tumours[0].topography if code in codes), None)
        yield "subsite", Choice(document_type, list(subsites.values()), [code == best for code in codes])
    if finding.behaviour == "3" and "metastatic" in tumours[0].others:
        features = finder.metastasis_features(finder.with_topography(finding))
        yield "metastatic", yes_or_no(document_type, features, bool(tumours[0].others["metastatic"]))


def as_row(diagnosis):
    fields = {name: diagnosis.choices[name].value for name in ("grade", "laterality", "tnm")}
    return Tumour(diagnosis.morphology, diagnosis.site.code, **fields, metastatic=diagnosis.is_metastatic)


def value_choices(finder, gold):
    """Yield the choice of each field and fact, for each tumour that is found at a coded tumour's site."""
    diagnoses = finder.diagnoses() if gold.tumours else []
    for diagnosis in diagnoses[: 1 if gold.is_case else None]:
        coded = gold.best_fit(as_row(diagnosis))
        is_same_family = any(morphology[:3] == diagnosis.morphology[:3] for morphology in coded.morphology)
        if not (is_same_family and coded.has_site(diagnosis.site.code)):
            continue
        # Labellers gave the facts of benign tumours only now and then.
        facts = coded.facts if is_malignant(diagnosis.morphology) else {}
        for name, wanted in (coded.others | facts).items():
            if name in diagnosis.choices and (candidates := field_candidates(name, diagnosis, finder.values)):
                values = [statement.value if statement else None for statement in candidates]
                if name in coded.others:
                    values, wanted = map(comparable_field, values), comparable_field(wanted)
                right = [value == wanted for value in values]
                yield "value", Choice(finder.report.document_type, list(candidates.values()), right)


def score_choices(finder, gold):
    """Yield whether each field of each row is right, as far as its first wrong one."""
    for number, diagnosis in enumerate(finder.diagnoses()):
        row = as_row(diagnosis)
        alike = [coded for coded in gold.tumours if is_malignant(coded.morphology[0]) == is_malignant(row.morphology)]
        # A case's first row must be its principal tumour.
        agreement = GoldReport(True, alike, gold.is_case and number == 0).agreement(row) if alike else {}
        agreement |= {
            "diagnosed": len(alike) > (number if is_malignant(row.morphology) else 0),
            "topography": agreement.get("subsite"),
        }
        for name, features in score_features(finder, diagnosis, number == 0).items():
            if name in agreement:
                yield "score", yes_or_no(finder.report.document_type, features, agreement[name])
                if not agreement[name]:
                    break


class Text(NamedTuple):
    """A labelled text, analysed by every stage but the registry's."""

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
    start = {
        decision: {document_type: priors(decision, document_type) for document_type in DOCUMENT_TYPES}
        for decision in PRIORS
    }
    # The last of each of these lists is fitted on every fold.
    weights = [dict(start) for _ in range(FOLDS + 1)]
    read = []
    for text in texts:
        report = Report(text.analysis.segmentation, NO_LOCAL_RULES, part_models[text.fold], None)
        read.append((report, find_findings(text.analysis, report)))
    # Each step's choices depend on the weights of the steps before it.
    for choices_of in (finding_choices, value_choices, score_choices):
        choices = defaultdict(list)
        for text, (report, findings) in zip(texts, read, strict=True):
            finder = TumourFinder(report, findings, weights[text.fold])
            for decision, choice in choices_of(finder, text.gold):
                choices[decision].append((text.fold, choice))
        for fold, fitted in enumerate(weights):
            for decision, examples in choices.items():
                fitted[decision] = fit(decision, [choice for text_fold, choice in examples if text_fold != fold])
    for text in texts:
        Registry(weights=weights[text.fold], part_models=part_models[text.fold])([text.analysis])
    return weights[-1]


def write_weights(weights):
    lines = ["# Written by tools/fit_registry.py: each feature's weight, by decision and by document type."]
    for decision, document_types in sorted(weights.items()):
        for document_type, table in document_types.items():
            lines += [
                "",
                f"[{decision}.{document_type}]",
                *(f"{json.dumps(name)} = {value}" for name, value in table.items()),
            ]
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
