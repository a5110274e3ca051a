"""Primaries as a FHIR R4 bundle of mCODE's primary cancer conditions, with their patients."""

import json
import re
import uuid
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TextIO

from codifica.io.exports.variables import incidence_date, patient_key, tnm_prefix
from codifica.registry.codes import is_among

#: A reference such as Patient/7 resolves only in a bundle whose entries have URLs. This host can never exist.
_BASE_URL = "https://codifica.invalid/fhir"
_MCODE = "http://hl7.org/fhir/us/mcode/StructureDefinition/mcode-"
_SYSTEMS = "http://terminology.hl7.org/CodeSystem/"
_SNOMED = "http://snomed.info/sct"
_ICD_10 = "http://hl7.org/fhir/sid/icd-10"
_SIDES = {"right": "24028007", "left": "7771000", "bilateral": "51440002"}
#: SNOMED CT's disorders, each with its behaviour and its histologies.
_DISORDERS = (
    ("3", "8000-9999", "363346000"),  # malignant neoplastic disease
    ("2", "8720-8790", "189758001"),  # melanoma in situ
    ("2", "8010-8589", "109355002"),  # carcinoma in situ
    ("1", "8000-9999", "118616009"),  # neoplastic disease of uncertain behaviour
    ("0", "8000-9999", "20376005"),  # benign neoplastic disease
)
_ANY_NEOPLASM = "55342001"
_CLINICAL_STAGING, _PATHOLOGICAL_STAGING = "260998006", "261023001"
_RESOURCE_ID = re.compile(r"[A-Za-z0-9.-]{1,64}")
_Row = Mapping[str, Any]


def write_bundle(rows: Iterable[_Row], stream: TextIO) -> None:
    """Write the bundle an entry at a time, so that it need not fit in memory. FHIR allows no empty list."""
    stream.write('{"resourceType": "Bundle", "type": "collection"')
    count = 0
    for count, resource in enumerate(_resources(rows), 1):
        entry = {"fullUrl": f"{_BASE_URL}/{resource['resourceType']}/{resource['id']}", "resource": resource}
        stream.write((', "entry": [\n' if count == 1 else ",\n") + json.dumps(entry))
    stream.write("\n]}\n" if count else "}\n")


def _resources(rows: Iterable[_Row]) -> Iterator[dict[str, Any]]:
    """Yield each row's condition, and each patient once, after their first condition."""
    written = set()
    for row in rows:
        patient = _patient(row)
        yield _condition(row, patient["id"])
        if patient["id"] not in written:
            written.add(patient["id"])
            yield patient


def _concept(system: str, code: str) -> dict[str, Any]:
    return {"coding": [{"system": system, "code": code}]}


def _patient(row: _Row) -> dict[str, Any]:
    is_valid_id = _RESOURCE_ID.fullmatch(row["patient"] or "")
    patient = {
        "resourceType": "Patient",
        "id": row["patient"] if is_valid_id else str(uuid.uuid5(uuid.NAMESPACE_OID, patient_key(row))),
        "gender": row.get("sex") or "unknown",
    }
    if row["patient"]:
        patient["identifier"] = [{"value": row["patient"]}]
    if row.get("birth_date"):
        patient["birthDate"] = row["birth_date"]
    return patient


def _condition(row: _Row, patient_id: str) -> dict[str, Any]:
    site = _concept(f"{_SYSTEMS}icd-o-3", row["topography"])
    if side := _SIDES.get(row.get("laterality", "")):
        site["extension"] = [{"url": f"{_MCODE}laterality-qualifier", "valueCodeableConcept": _concept(_SNOMED, side)}]
    morphology = _concept(f"{_SYSTEMS}icd-o-3", row["morphology"])
    extensions = [{"url": f"{_MCODE}histology-morphology-behavior", "valueCodeableConcept": morphology}]
    if date := incidence_date(row):
        asserted_date = "http://hl7.org/fhir/StructureDefinition/condition-assertedDate"
        extensions.append({"url": asserted_date, "valueDateTime": date})
    condition = {
        "resourceType": "Condition",
        "id": row["id"],
        "meta": {"profile": [f"{_MCODE}primary-cancer-condition"]},
        "extension": extensions,
        **_statuses(row),
        "category": [_concept(f"{_SYSTEMS}condition-category", "problem-list-item")],
        "code": _disorder(row),
        "bodySite": [site],
        "subject": {"reference": f"Patient/{patient_id}"},
    }
    if row["patient"]:
        condition["subject"]["identifier"] = {"value": row["patient"]}
    if row["date"]:
        condition["recordedDate"] = row["date"]
    if tnm := row.get("tnm"):
        staging = _PATHOLOGICAL_STAGING if "p" in tnm_prefix(tnm) else _CLINICAL_STAGING
        condition["stage"] = [{"summary": {"text": tnm}, "type": _concept(_SNOMED, staging)}]
    if facts := row.get("facts"):
        condition["evidence"] = [{"code": [{"text": f"{name}: {str(value).lower()}"}]} for name, value in facts.items()]
    if row["needs_review"] and row.get("reasons"):
        condition["note"] = [{"text": "; ".join(row["reasons"])}]
    return condition


def _statuses(row: _Row) -> dict[str, Any]:
    verification = f"{_SYSTEMS}condition-ver-status"
    if row.get("withdrawn"):
        # FHIR forbids such a condition a clinical status.
        return {"verificationStatus": _concept(verification, "entered-in-error")}
    statuses = {"clinicalStatus": _concept(f"{_SYSTEMS}condition-clinical", "active")}
    if row["needs_review"] or row.get("review"):
        statuses["verificationStatus"] = _concept(verification, "provisional" if row["needs_review"] else "confirmed")
    return statuses


def _disorder(row: _Row) -> dict[str, Any]:
    histology, behaviour = row["morphology"].split("/")
    fitting = (code for digit, types, code in _DISORDERS if digit == behaviour and is_among(histology, types))
    concept = _concept(_SNOMED, next(fitting, _ANY_NEOPLASM))
    if row.get("icd10"):
        concept["coding"].append({"system": _ICD_10, "code": row["icd10"]})
    return concept
