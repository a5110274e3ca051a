import re

import pytest

import codifica
from codifica import Document, Mention
from tests import tiny

LABEL = "MORFOLOGIA_NEOPLASIA"
TERMS = {
    "8140/0": "Adenoma, SAI",
    "8140/2": "",
    "8140/3": "Adenocarcinoma, SAI",
    "8720/3": "Melanoma",
    "8720/6": "",
    "8721/3": "Melanoma nodular",
    "8743/3": "Melanoma superficial",
    "9680/3": "Linfoma difuso",
    "9702/3": "Linfoma periférico",
}
#: What comes before a mention, its wording, its code, and how often.
ANNOTATED = [
    ("Se ve un ", "melanoma nodular", "8720/3", 1),
    ("Se ve un ", "melanoma superficial", "8720/3", 3),
    ("En la piel hay ", "lesión", "8720/3", 10),
    ("En el colon, una ", "lesión", "8140/3", 10),
    ("Se ve un ", "linfoma difuso", "9680/3", 10),
]


def note(before, term, code=None):
    return Document(term, f"{before}{term}.", [Mention(len(before), len(before) + len(term), term, LABEL, code)])


@pytest.fixture(scope="module")
def linker(tmp_path_factory):
    folder = tmp_path_factory.mktemp("linker")
    (folder / "codes.tsv").write_text("".join(f"{code}\t{term}\n" for code, term in TERMS.items()), encoding="utf-8")
    notes = [document for *mention, count in ANNOTATED for document in [note(*mention)] * count]
    recipe = {"kind": "linker", "wordlist": "tumours", "linker": {"kind": "ngram", "rules": True, "context_words": 3}}
    codifica.train(recipe, notes, folder / "run", folder / "codes.tsv", tiny.LINKER | {"linker.buckets": 4096})
    return codifica.load(folder / "run")


@pytest.mark.parametrize(
    ("term", "code"),
    [("ADENOMA", "8140/0"), ("Melanoma nodular", "8721/3"), ("Melanoma superficial", "8720/3")],
)
def test_an_official_term_keeps_its_code_unless_two_annotations_disagree(linker, term, code):
    assert linker.link(term)[0].code == code


def test_the_context_decides_where_the_term_cannot(linker):
    notes = [note("En la piel hay ", "lesión"), note("En el colon, una ", "lesión")]
    assert [rankings[0][0][0] for rankings in linker.pipeline().rank_mentions(notes, 1)] == ["8720/3", "8140/3"]


def test_no_wording_is_stored(linker):
    assert "nodular" not in linker.config.to_json_string()


@pytest.mark.parametrize(
    ("term", "start"),
    [
        ("adenoma tubulovelloso de aspecto polipoide", "8263/0"),
        ("adenoma velloso con displasia de alto grado", "8261/2"),
        ("adenocarcinoma mucinoso endocervical in situ", r"\d+/2"),
        ("metástasis de carcinoma adenoide quístico", "8200/6"),
        ("tumor glómico de aspecto benigno", r"\d+/0"),
        ("carcinoma mucoepidermoide moderadamente diferenciado", "8430/32"),
        ("linfoma difuso de células grandes T", "97[012]"),
        ("linfoma periférico de células B", "9(59|6)"),
    ],
)
def test_behaviour_grade_and_lineage_follow_the_words(term, start):
    assert re.match(start, codifica.load().link(term)[0].code)


def test_a_correction_overrules_the_bundled_table_and_the_rest_of_it_stays(tmp_path):
    corrected = [note("Diagnóstico: ", "melanoma nodular", "8720/3")]
    model = codifica.train("cantemist-finetune", corrected, tmp_path, overrides={"training.epochs": 1})
    assert [codes[0].code for codes in model.link(["melanoma nodular", "LLC-B"])] == ["8720/3", "9823/3"]
