import dataclasses
import json

import pytest

from codifica import CodificaError, Document, Mention, ScoredCode, Tumour
from codifica.core.record import Evidence
from codifica.core.task import TASKS
from codifica.io.tables.jsonl import check_record, record_model
from codifica.io.tables.parquet import record_schema, record_table

CODE = ScoredCode("7112.1", 0.5, "albañil", "7112", affirmed=False, suggested=True)
MENTION = Mention(
    *(0, 5, "a b", "PROFESION", "7112.1", 0.0, {"class": "OTROS", "negated": False}, [(0, 1), (4, 5)]),
    *("albañil", "7112", [CODE], False, "accepted", "diagnosis"),
)
TUMOUR = Tumour(
    *("8500/3", "C50.4", "2", "left", "pT1", False, 0.5, True, ["why"], "ductal"),
    *([Evidence("grade", 0, 1)], "accepted", {"size_mm": 16, "er": "positive"}),
)
DOCUMENT = Document(
    *("007", "a y b", [MENTION], [CODE], "m@1", [MENTION], {"planta": None}, [MENTION], True, [TUMOUR], True, ["why"]),
    *("done", "Ana", "2024-05-06T07:08:09.000Z", "report", True, [Evidence("patient", 0, 1)]),
)


@pytest.mark.parametrize("part", [CODE, MENTION, TUMOUR, DOCUMENT])
def test_json_and_its_schema_have_every_field(part):
    names = {field.name for field in dataclasses.fields(part)}
    assert set(part.to_dict()) == set(record_model(type(part)).model_json_schema()["properties"]) == names
    assert type(part).from_dict(json.loads(json.dumps(part.to_dict()))) == part


def test_arrow_holds_the_whole_record():
    [row] = record_table([DOCUMENT], record_schema(TASKS["meddoprof"])).to_pylist()
    assert Document.from_dict(row | {"columns": json.loads(row["columns"])}) == DOCUMENT


def test_fields_that_do_not_apply_are_left_out():
    mention = {"start": 0, "end": 1, "text": "a", "label": "X", "code": None, "score": None, "attributes": {}}
    expected = {"id": "a", "model": None, "text": "a", "mentions": [mention], "codes": [{"code": "1", "score": None}]}
    assert json.dumps(Document("a", "a", [Mention(0, 1, "a", "X")], [ScoredCode("1")]).to_dict()) == json.dumps(
        expected
    )


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"id": "a"}, "mentions: Field required"),
        ({"id": 7, "mentions": []}, "id: Input should be a valid string"),
        ({"id": "a", "mentions": [{"start": -1, "end": 1, "label": "X"}]}, "mentions.0.start: .*greater than or equal"),
    ],
)
def test_a_malformed_record_is_named_by_field(record, cause):
    with pytest.raises(CodificaError, match=f"file:3: {cause}"):
        check_record(json.dumps(record), "file:3")
