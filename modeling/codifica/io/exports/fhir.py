"""Primaries as a FHIR R4 bundle of mCODE's primary cancer conditions."""

import json
import re
import uuid
from collections.abc import Iterable, Mapping
from typing import Any, TextIO

_MCODE = "http://hl7.org/fhir/us/mcode/StructureDefinition/mcode-"
_SYSTEMS = "http://terminology.hl7.org/CodeSystem/"
_SNOMED = "http://snomed.info/sct"
_SIDES = {"right": "24028007", "left": "7771000", "bilateral": "51440002"}
#: SNOMED CT by behaviour: a malignant neoplasm, and one in situ. Any other is a neoplastic disease.
_DISEASES, _ANY_NEOPLASM = {"3": "363346000", "2": "109355002"}, "55342001"
_RESOURCE_ID = re.compile(r"[A-Za-z0-9.-]{1,64}")


def write_bundle(rows: Iterable[Mapping[str, Any]], stream: TextIO) -> None:
    """Write the bundle an entry at a time, so that it need not fit in memory. FHIR allows no empty list."""
    stream.write('{"resourceType": "Bundle", "type": "collection"')
    count = 0
    for count, row in enumerate(rows, 1):
        name = uuid.uuid5(uuid.NAMESPACE_OID, json.dumps([row["patient"] or row["reports"], row["omop"]]))
        entry = {"fullUrl": name.urn, "resource": {"resourceType": "Condition", "id": str(name), **_condition(row)}}
        stream.write((', "entry": [\n' if count == 1 else ",\n") + json.dumps(entry))
    stream.write("\n]}\n" if count else "}\n")


def _concept(system: str, code: str) -> dict[str, Any]:
    return {"coding": [{"system": system, "code": code}]}


def _condition(row: Mapping[str, Any]) -> dict[str, Any]:
    site = _concept(f"{_SYSTEMS}icd-o-3", row["topography"])
    if side := _SIDES.get(row.get("laterality", "")):
        site["extension"] = [{"url": f"{_MCODE}laterality-qualifier", "valueCodeableConcept": _concept(_SNOMED, side)}]
    morphology = _concept(f"{_SYSTEMS}icd-o-3", row["morphology"])
    extensions = [{"url": f"{_MCODE}histology-morphology-behavior", "valueCodeableConcept": morphology}]
    subject: dict[str, Any] = {"identifier": {"value": row["patient"]}} if row["patient"] else {"display": "unknown"}
    if _RESOURCE_ID.fullmatch(row["patient"] or ""):
        subject["reference"] = f"Patient/{row['patient']}"
    condition = {
        "meta": {"profile": [f"{_MCODE}primary-cancer-condition"]},
        "extension": extensions,
        "clinicalStatus": _concept(f"{_SYSTEMS}condition-clinical", "active"),
        "category": [_concept(f"{_SYSTEMS}condition-category", "problem-list-item")],
        "code": _concept(_SNOMED, _DISEASES.get(row["morphology"][5], _ANY_NEOPLASM)),
        "bodySite": [site],
        "subject": subject,
    }
    if row["date"]:
        asserted_date = "http://hl7.org/fhir/StructureDefinition/condition-assertedDate"
        extensions.append({"url": asserted_date, "valueDateTime": row["date"]})
        condition["recordedDate"] = row["date"]
    if facts := row.get("facts"):
        condition["evidence"] = [{"code": [{"text": f"{name}: {str(value).lower()}"}]} for name, value in facts.items()]
    if row["needs_review"]:
        condition["verificationStatus"] = _concept(f"{_SYSTEMS}condition-ver-status", "provisional")
        condition["note"] = [{"text": "; ".join(row["reasons"])}]
    return condition
