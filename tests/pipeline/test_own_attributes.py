"""A corpus may have attributes of its own under the names of the flags, or of MEDDOPROF's `class`."""

import csv
import json
from dataclasses import replace

import pyarrow.parquet
import pytest

import codifica
from codifica.core.record import STATUS_FLAGS, has_referents, is_affirmed
from codifica.core.task import TASKS
from codifica.corpora.splits import read_splits
from codifica.io.annotations.brat import read_brat, write_brat
from codifica.io.tables.parquet import record_schema, record_table
from tests import invented, tiny

TEXT = "Buen estado. La biopsia muestra melanoma.\nBuen estado. Se confirma metástasis tras la TC.\n"
PLAIN = {"negated": "no", "uncertain": "false", "family": "melanocítica", "class": "PRIMARIO"}
DENIED = {"negated": "sí", "uncertain": "false", "family": "otra", "class": "SECUNDARIO"}


def write_corpus(folder, attributes):
    notes = invented.tumour_notes(30)
    write_brat([replace(n, mentions=[replace(m, attributes=attributes(m)) for m in n.mentions]) for n in notes], folder)
    return folder


@pytest.fixture(scope="module", params=["dictionary", "compact"])
def model(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    corpus = write_corpus(folder / "corpus", lambda mention: DENIED if mention.text == "metástasis" else PLAIN)
    if request.param == "dictionary":
        codifica.train({"kind": "dictionary"}, corpus, folder / "model")
    else:
        codifica.train("compact", corpus, folder / "model", None, tiny.COMPACT | tiny.LINKER | {"training.epochs": 15})
    return folder / "model"


def read_back(path):
    if path.suffix == ".jsonl":
        return [mention["attributes"] for mention in json.loads(path.read_bytes())["mentions"]]
    if path.suffix == ".csv":
        return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))
    if path.suffix == ".parquet":
        return pyarrow.parquet.read_table(path).to_pylist()
    return [mention.attributes for mention in read_brat(path)[0].mentions]


@pytest.mark.parametrize("form", ["jsonl", "csv", "parquet", "brat"])
def test_every_format_has_the_values_that_the_model_learned(cli, model, tmp_path, form):
    out = tmp_path / f"out.{form}"
    assert cli("annotate", "-", "-m", model, "-f", form, "-o", out, stdin=TEXT.encode()).status == 0
    assert [{name: row.get(name) for name in PLAIN} for row in read_back(out)] == [PLAIN, DENIED]
    if form == "brat":
        declared = [line for line in (out / "annotation.conf").read_text("utf-8").splitlines() if "negated" in line]
        assert declared == ["negated\tArg:<ENTITY>, Value:no|sí"]


def test_the_values_say_which_codes_are_affirmed_and_fit_arrow(model):
    loaded = codifica.load(model)
    document = loaded.annotate(TEXT)
    assert {code.code: code.affirmed for code in document.codes if not code.suggested} == {
        "8720/3": True,
        "8000/6": False,
    }
    [row] = record_table([document], record_schema(loaded.task)).to_pylist()
    assert row["mentions"][1]["attributes"].items() >= DENIED.items()


def test_another_class_leaves_relatives_to_the_cues(tmp_path):
    corpus = write_corpus(tmp_path / "corpus", lambda _: {"class": "PRIMARIO"})
    model = codifica.train({"kind": "dictionary"}, corpus, tmp_path / "model")
    document = model.annotate("Madre con melanoma. Diagnóstico: adenocarcinoma.")
    assert [mention.attributes["family"] for mention in document.mentions] == [True, False]
    assert {code.code: code.affirmed for code in document.codes} == {"8720/3": False, "8140/3": True}


def test_binary_attributes_are_left_to_the_cues_and_make_no_class_track(cli, tmp_path):
    corpus = write_corpus(tmp_path / "corpus", lambda _: {"class": True, "negated": True})
    codifica.train({"kind": "dictionary"}, corpus, tmp_path / "model")
    assert cli("annotate", corpus, "-m", tmp_path / "model", "-o", tmp_path / "out.jsonl").status == 0
    scores = json.loads(cli("evaluate", "--gold", corpus, "--pred", tmp_path / "out.jsonl", "--json").out)
    assert list(scores) == ["ner", "norm", "coding"]


def test_a_folder_named_like_a_layer_of_meddoprof_keeps_its_attributes(tmp_path):
    splits = read_splits(write_corpus(tmp_path / "ner", lambda _: PLAIN))
    assert all(m.attributes == PLAIN for documents in splits.values() for d in documents for m in d.mentions)


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        *(({"class": value}, value == "PACIENTE") for value in TASKS["meddoprof"].attributes["class"]),
        *(({flag: value}, False) for flag in STATUS_FLAGS for value in (True, "Sí", "yes", "TRUE", flag)),
        *(({flag: value}, True) for flag in STATUS_FLAGS for value in (False, "No", "false", "epitelial")),
        *(({"class": value}, True) for value in (True, "PRIMARIO")),
    ],
)
def test_what_is_affirmed(attributes, expected):
    assert is_affirmed(codifica.Mention(0, 1, "a", "X", attributes=attributes)) is expected


def test_a_class_that_only_shares_a_value_with_meddoprofs_is_not_it():
    assert has_referents(TASKS["meddoprof"].attributes)
    assert not has_referents({"class": ["ESPORADICO", "FAMILIAR", "OTROS"]})
    assert is_affirmed(codifica.Mention(0, 1, "a", "X", attributes={"class": "OTROS"}), by_class=False)
