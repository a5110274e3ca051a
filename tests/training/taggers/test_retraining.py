import json
import logging
from dataclasses import replace

import pytest

import codifica
from codifica import Document, Mention
from codifica.training.taggers.retraining import learn_corrections
from tests import invented

LABEL = "MORFOLOGIA_NEOPLASIA"


def note(text, *marked):
    """Return a note with a mention at the first place of each marked term, which comes with its code."""
    mentions = [Mention(text.index(term), text.index(term) + len(term), term, LABEL, code) for term, code in marked]
    return Document(text, text, mentions)


def coded(model, text):
    return [(mention.text, mention.code) for mention in model.annotate(text).mentions]


CORRECTED = [
    note("La biopsia muestra un melanoma en la espalda.", ("melanoma", "8721/3")),
    note("Se aprecia un nódulo de Sagunto en la pieza.", ("nódulo de Sagunto", "8832/0")),
    note("Valorado en el comité de linfoma del hospital."),
    note("Diagnosticado de linfoma en marzo.", ("linfoma", "9590/3")),
]


@pytest.fixture(scope="module")
def retrained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("retrained")
    codifica.train("cantemist-finetune", CORRECTED, folder)
    return folder


def test_corrections_are_learned_and_reach_other_notes(retrained):
    model = codifica.load(retrained)
    assert [coded(model, document.text) for document in CORRECTED] == [
        [(m.text, m.code) for m in document.mentions] for document in CORRECTED
    ]
    assert coded(model, "Sin datos de MELANOMA ni de nodulo de Sagunto.") == [
        ("MELANOMA", "8721/3"),
        ("nodulo de Sagunto", "8832/0"),
    ]


def test_what_the_notes_do_not_correct_stays(retrained):
    texts = ["Melanoma de extensión superficial.", "Presenta un linfoma.", "Glioblastoma.", "Gastritis crónica."]
    texts += [document.text for document in invented.tumour_notes(20) if "melanoma" not in document.text.lower()]
    model, base = codifica.load(retrained), codifica.load()
    assert [coded(model, text) for text in texts] == [coded(base, text) for text in texts]
    assert model.config.reranker == base.config.reranker and model.config.calibration == base.config.calibration


def test_the_checkpoint_holds_no_corrected_wording_and_the_command_applies_them(cli, retrained):
    assert not [path.name for path in retrained.iterdir() if b"Sagunto" in path.read_bytes()]
    record = json.loads(cli("annotate", "-", "-m", retrained, "-f", "jsonl", stdin=b"Piel: melanoma.").out)
    assert [tumour["morphology"] for tumour in record["tumours"]] == ["8721/3"]


def test_a_second_retraining_keeps_the_first_ones_corrections_unless_it_undoes_them(retrained):
    model = codifica.load(retrained)
    learn_corrections(model, [note("Extirpación de un melanoma.", ("melanoma", "8720/3"))], model)
    assert coded(model, "Un melanoma y un nódulo de Sagunto.") == [
        ("melanoma", "8720/3"),
        ("nódulo de Sagunto", "8832/0"),
    ]


def test_one_note_does_not_unteach_a_mention_that_the_model_knows_well_but_two_do():
    unmarked = [note("Se descarta la presencia de metástasis en el estudio."), note("El paciente tiene metástasis.")]
    for count, expected in ((1, [("metástasis", "8000/6")]), (2, [])):
        model = codifica.load()
        learn_corrections(model, unmarked[:count], model)
        assert coded(model, unmarked[0].text) == [] and coded(model, "Ingresa por metástasis.") == expected


def test_the_run_says_when_the_model_is_worse_than_its_base(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("codifica"), "propagate", True)
    right = note("Se confirma un melanoma.", ("melanoma", "8720/3"))
    codifica.train("cantemist-finetune", {"train": CORRECTED[:1], "test": [replace(right, id="test")]}, tmp_path)
    results = json.loads((tmp_path / "run.json").read_bytes())["results"]
    assert (results["scores"]["NORM"], results["baselines"]["base"]["NORM"]) == (0, 100)
    assert "worse than its base on test: NORM 0.0 against 100.0" in caplog.text
