"""`codifica train registry`: from an archive of coded reports to a model folder with a measured promise."""

import hashlib
import json
import logging
import os
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from safetensors.numpy import save_file

from codifica.batch.archive import (
    DISAGREEMENTS_FILE,
    DISPUTED_FIELDS,
    ArchiveReading,
    CodedFields,
    CodedReport,
    hash_cell,
    read_archive,
    write_disagreements,
)
from codifica.batch.options import progress_bar
from codifica.compact.checkpoint import ARCHIVE_FILE, CONFIG_FILE, TAGGER, locate
from codifica.compact.tagger import load_compact_pipeline, runs_on_numpy
from codifica.core.errors import CodificaError
from codifica.core.record import Document
from codifica.core.storage import locked
from codifica.core.task import NO_LOCAL_RULES
from codifica.pipeline.analysis import Analysis
from codifica.pipeline.identity import rules_digest
from codifica.pipeline.pipeline import Pipeline, joined_hashes, text_hash
from codifica.pipeline.workers import Workers, usual_workers
from codifica.registry.archive_model import UNSTATED, ArchiveModel, Observation, Opinion
from codifica.registry.archive_stage import ARCHIVE_FORMAT, ArchiveRegistry, ObservedReport, plain_word_keys
from codifica.registry.confidence import SURE_SCORE
from codifica.registry.fields import Diagnosis
from codifica.registry.stage import Registry
from codifica.registry.tumours import TumourFinder
from codifica.training.archive.fitting import Example, choose_threshold, cross_validate, fit_model, learnable_fields
from codifica.training.archive.measures import Outcome, measure, write_card_and_page

logger = logging.getLogger(__name__)

_LEAST_PATIENTS = 20
#: The share of the reports that is held out, and the most that are, which is enough for a narrow interval.
_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.2, 5000
#: The column that carries a report's observation back from a worker.
_OBSERVATION = " observation"
_Row = dict[str, Opinion]


def train_registry(
    data: str | os.PathLike[str],
    out: str | os.PathLike[str],
    accuracy: float = 0.97,
    *,
    base: str | os.PathLike[str] = "cantemist",
    text_columns: Sequence[str] = (),
    id_column: str | None = None,
    patient_column: str | None = None,
    date_column: str | None = None,
) -> dict[str, Any]:
    """Learn a registry's coding from a table of coded reports or a review project, and return the held-out measures.

    The model is saved in the new folder `out`. Its review threshold is chosen so that at least `accuracy` of the
    reports that it leaves unflagged are right.
    """
    data, out = Path(data), Path(out)
    if not 0.5 <= accuracy < 1:
        raise CodificaError("the accuracy must be a share from 0.5 to under 1, such as 0.97")
    if out.is_file() or (out.is_dir() and any(out.iterdir())):
        raise CodificaError(f"{out}: already exists; choose another folder")
    source, config = locate(base)
    config.pop("archive", None)
    pipeline = _observing_pipeline(source, config)
    reading = ArchiveReading(text_columns, id_column, patient_column=patient_column, date_column=date_column)
    reading.required_columns = [column for column in (patient_column, date_column) if column]
    reports, held_out = _with_latest_last(read_archive(data, reading), data)
    with locked(out):
        if usual_workers() > 1:
            pipeline.workers = Workers(partial(_observing_pipeline, source, config), usual_workers())
        examples = _observe(reports, pipeline)
        # The workers end, which leaves their memory to the fit.
        pipeline.workers = None
        learned = _learn(examples, reports[-held_out:], pipeline, accuracy)
        measures = measure(learned.outcomes) | {"accuracy": accuracy, "threshold": learned.threshold}
        measures |= {"reports": len(reports), "left out": reading.refused, "fields": list(learned.model.trust)}
        measures["held out by"] = "date" if any(report.date for report in reports) else "order"
        disagreements = _disagreements(reports, examples, learned.rows, data)
        measures["disagreements"] = len(disagreements)
        texts = joined_hashes([config.get("training_texts"), *(text_hash(report.note.text) for report in reports)])
        config |= {"name": out.resolve().name, "archive": learned.settings(), "training_texts": texts}
        # The folder appears whole or not at all.
        with tempfile.TemporaryDirectory(".tmp", f".{out.name}.0", out.resolve().parent) as scratch:
            folder = Path(scratch, "model")
            _write_checkpoint(folder, Path(source), config, learned.model)
            write_card_and_page(folder, config["name"], measures, learned.outcomes)
            write_disagreements(folder / DISAGREEMENTS_FILE, disagreements)
            if out.is_dir():
                out.rmdir()
            folder.rename(out)
    return measures


def _with_latest_last(reports: Sequence[CodedReport], source: Path) -> tuple[list[CodedReport], int]:
    """Return the reports by patient, in the order of each one's first report, and how many at the end are held out."""
    by_patient: dict[object, list[CodedReport]] = {}
    for number, report in enumerate(sorted(reports, key=lambda report: report.date or "")):
        by_patient.setdefault(report.patient or number, []).append(report)
    if len(by_patient) < _LEAST_PATIENTS:
        count = f"{len(by_patient)} patients, and at least {_LEAST_PATIENTS} are needed"
        raise CodificaError(f"{source}: it has the reports of {count}; for a few wordings, use --terms")
    held_out = 0
    # However long a few patients' series are, half of the patients are left to learn from.
    for patient_reports in list(by_patient.values())[: len(by_patient) // 2 : -1]:
        if held_out < min(_HELD_OUT_SHARE * len(reports), _MOST_HELD_OUT):
            held_out += len(patient_reports)
    if not any(report.patient for report in reports):
        logger.warning(f"{source}: no column of patients, so a patient may be both learned and held out")
    return [report for patient_reports in by_patient.values() for report in patient_reports], held_out


class _Observer(Registry):
    """The general registry stage, which also leaves each report's `Observation` among its columns."""

    def record(self, analysis: Analysis, finder: TumourFinder, diagnoses: Sequence[Diagnosis]) -> None:
        super().record(analysis, finder, diagnoses)
        report = ObservedReport(analysis, finder, diagnoses)
        report.add_site_opinions()
        analysis.document.columns[_OBSERVATION] = report.observation


def _observing_pipeline(source: str, config: dict[str, Any]) -> Pipeline:
    is_usable = Path(source).is_dir() and config.get("model_type") == TAGGER and runs_on_numpy(config)
    pipeline = load_compact_pipeline(source, config, NO_LOCAL_RULES) if is_usable else None
    if pipeline is None or "registry" not in pipeline.stages:
        raise CodificaError(f"{source}: the base must be a compact tumour model in a folder, such as cantemist")
    # The archive's codes are the answers, and so are no second opinion.
    stages = {name: stage for name, stage in pipeline.stages.items() if name != "second opinion"}
    return replace(pipeline, stages=stages | {"registry": _Observer()})


def _observe(reports: Sequence[CodedReport], pipeline: Pipeline) -> list[Example]:
    """Run the general pipeline on every report, and pair what it saw with the report's labels."""
    patients: dict[object, int] = {}
    examples: list[Example] = []
    with progress_bar(len(reports)) as bar:
        records = pipeline.annotate(report.note.text for report in reports)
        for report, record in zip(reports, records, strict=True):
            patient = patients.setdefault(report.patient or len(examples), len(patients))
            if not (observation := record.columns.get(_OBSERVATION)):
                raise CodificaError(f"report {report.note.id}: {record.reasons[0]}")
            examples.append(Example(observation, _labels(report, observation), patient))
            bar.update()
    return examples


def _labels(report: CodedReport, observation: Observation) -> CodedFields:
    """Return a report's labels. Of several tumours, they are those of the one that the general pipeline put first."""
    labels = {"reportable": ["yes" if report.reportable else "no"]}
    if not report.tumours:
        return labels
    opinions = {name: opinion.value for name, opinion in observation.opinions.items()}

    def fit(tumour: CodedFields) -> int:
        return sum(opinions.get(name) in values for name, values in tumour.items())

    for name, values in max(report.tumours, key=fit).items():
        # An empty cell may mean "not stated" or "not coded", so it is never allowed to erase a side or a grade.
        if values or opinions.get(name) == UNSTATED:
            labels[name] = values or [UNSTATED]
    return labels | {"several": ["yes" if len(report.tumours) > 1 else "no"]}


@dataclass
class _Learned:
    """The final model, and what was measured on the way to it."""

    model: ArchiveModel
    #: None if no threshold could be shown to reach the accuracy.
    threshold: float | None
    #: Each report's answer from a model that had not seen its patient.
    rows: list[Any]
    #: How the held-out reports were coded.
    outcomes: list[Outcome]
    usual_shares: dict[str, float]

    def settings(self) -> dict[str, Any]:
        """Return the `archive` field of the checkpoint's config."""
        classifier = self.model.classifier
        return {
            "format_version": ARCHIVE_FORMAT,
            "rules": rules_digest(),
            "arrays": hashlib.sha256(b"".join(array.tobytes() for array in classifier.arrays.values())).hexdigest(),
            # A config's keys are sorted when it is saved, and these have an order.
            "questions": [[question, values] for question, values in classifier.questions.items()],
            "codings": self.model.codings,
            "trust": self.model.trust,
            "least_convention": self.model.least_convention,
            "threshold": self.threshold or SURE_SCORE,
            "usual_shares": self.usual_shares,
        }


def _learn(examples: Sequence[Example], latest: Sequence[CodedReport], pipeline: Pipeline, accuracy: float) -> _Learned:
    """Choose the trust and the threshold on the earlier reports, measure on the `latest`, and then learn from all."""
    earlier, held_out = examples[: -len(latest)], examples[-len(latest) :]
    if not (fields := learnable_fields(earlier)):
        raise CodificaError("the archive has too few reportable tumours to learn from")
    logger.info(f"learning from {len(earlier):,} reports, and holding out the latest {len(latest):,}")
    trust, rows = cross_validate(earlier, fields)
    model = fit_model(earlier, fields, trust)
    are_right = [not example.wrong_fields(row) for example, row in zip(earlier, rows, strict=True)]
    threshold = choose_threshold([model.score(row) for row in rows], are_right, accuracy)

    # The held-out reports go through the whole pipeline, so that every reason for review counts.
    stage = ArchiveRegistry(model=model, threshold=threshold or SURE_SCORE)
    records = replace(pipeline, stages=pipeline.stages | {"registry": stage}).annotate(report.note for report in latest)
    outcomes = []
    for example, record in zip(held_out, records, strict=True):
        opinions = example.observation.opinions
        rows.append(model.row(model.classifier.margins(example.observation), opinions))
        labels = {name: values for name, values in example.labels.items() if name in (*fields, "reportable")}
        before = {name: opinion.value for name, opinion in opinions.items()}
        outcomes.append(Outcome(labels, before, _answers(record), model.score(rows[-1]), bool(record.needs_review)))
    unknown = [model.classifier.unknown(plain_word_keys(report.note.text)) for report in latest]
    flagged = [outcome.is_flagged for outcome in outcomes]
    shares = {"flagged": round(sum(flagged) / len(latest), 4), "unknown words": round(sum(unknown) / len(latest), 4)}
    return _Learned(fit_model(examples, fields, trust), threshold, rows, outcomes, shares)


def _answers(record: Document) -> dict[str, str | None]:
    """Return a record's value for each of the `ARCHIVE_FIELDS` but `several`."""
    if not (record.reportable and record.tumours):
        return {"reportable": "no"}
    first = record.tumours[0]
    codes = {"site": first.topography[:3], "subsite": first.topography, "morphology": first.morphology}
    return {"reportable": "yes", **codes, "laterality": first.laterality or UNSTATED, "grade": first.grade or UNSTATED}


def _disagreements(
    reports: Sequence[CodedReport], examples: Sequence[Example], rows: Sequence[_Row], archive: Path
) -> list[dict[str, Any]]:
    """Return a row for each report whose stored codes are more likely wrong than right, the surest first."""
    disagreements = []
    for report, example, row in zip(reports, examples, rows, strict=True):
        if (score := example.dispute(row)) >= 0.5:
            fields = " ".join(name for name in example.wrong_fields(row) if name != "several")
            cells = {
                "id": report.note.id,
                "score": round(score, 4),
                "fields": fields,
                "archive": str(archive.resolve()),
            }
            cells["text_hash"] = hash_cell(report.note)
            stored = {name: "|".join(values) for name, values in example.labels.items()}
            for whose, values in ("stored", stored), ("model", {name: str(row[name].value) for name in row}):
                values["topography"] = values.get("subsite") or values.get("site", "")
                cells |= {f"{whose}_{name}": values.get(name, "").replace(UNSTATED, "") for name in DISPUTED_FIELDS}
            disagreements.append(cells)
    return sorted(disagreements, key=lambda cells: -cells["score"])


def _write_checkpoint(folder: Path, base: Path, config: dict[str, Any], model: ArchiveModel) -> None:
    """Copy the base's weights, tokenizers and code, so that the model stays the same when a release replaces them."""
    folder.mkdir()
    for pattern in ("model.safetensors", "tokenizer*.json", "*.py"):
        for path in base.glob(pattern):
            shutil.copyfile(path, folder / path.name)
    (folder / CONFIG_FILE).write_text(json.dumps(config, ensure_ascii=False, sort_keys=True), encoding="utf-8")
    save_file(dict(model.classifier.arrays), folder / ARCHIVE_FILE)
    # safetensors writes files that only their owner can read.
    shutil.copymode(folder / CONFIG_FILE, folder / ARCHIVE_FILE)
