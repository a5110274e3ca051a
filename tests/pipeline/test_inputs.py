import json

import pandas as pd
import pyarrow as pa
import pytest
from datasets import Dataset

import codifica

COLUMNS = {"id": [7, 8], "text": ["Melanoma.", "Sin datos."], "edad": [61, None]}


@pytest.fixture(scope="module")
def model():
    return codifica.load()


def summary(document):
    return json.loads(json.dumps([document.id, [m.text for m in document.mentions], document.columns], allow_nan=False))


@pytest.mark.parametrize(
    "table", [dict, pd.DataFrame, pa.table, Dataset.from_dict, lambda cells: Dataset.from_dict(cells).to_list()]
)
def test_a_table_has_its_texts_coded(model, table):
    assert [*map(summary, model.annotate(table(COLUMNS)))] == [
        ["7", ["Melanoma"], {"edad": 61}],
        ["8", [], {"edad": None}],
    ]


@pytest.mark.parametrize("row", [Dataset.from_dict(COLUMNS)[0], pd.DataFrame(COLUMNS).iloc[0]])
def test_a_row_gives_one_document(model, row):
    assert summary(model.annotate(row)) == ["7", ["Melanoma"], {"edad": 61}]


def test_a_column_and_a_batch_of_map_give_a_list(model):
    assert [len(note.mentions) for note in model.annotate(pd.Series(COLUMNS["text"]))] == [1, 0]
    rows = Dataset.from_dict(COLUMNS).map(
        lambda batch: {"n": [len(d.mentions) for d in model.annotate(batch)]}, batched=True
    )
    assert list(rows["n"]) == [1, 0]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"informe": "Melanoma."}, "no column is named 'text', among informe"),
        (pd.DataFrame({"informe": ["Melanoma."]}), "no column is named 'text', among informe"),
        (pd.DataFrame({"id": [3], "text": [None]}), "the text of row '3' is NoneType"),
        (b"Melanoma.", "not bytes"),
        (None, "not NoneType"),
    ],
)
def test_what_has_no_text_is_refused(model, given, message):
    with pytest.raises(codifica.CodificaError, match=message):
        model.annotate(given)
