import json
import re
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import codifica
from codifica import CodificaError, Document, Mention
from codifica.corpora.splits import read_splits
from codifica.io.annotations.brat import read_brat, write_brat
from tests import invented

TEXT = "Carcinoma ductal y lobulillar."


def read(folder, annotations, text=TEXT):
    (folder / "a.txt").write_bytes(text.encode())
    (folder / "a.ann").write_bytes(annotations.encode())
    return read_brat(folder)[0].mentions


def test_notes_attributes_normalisations_nested_and_discontinuous_spans(tmp_path):
    lines = [
        "\ufeffT1\tTUMOR 0 16\tCarcinoma ductal",
        "#1\tAnnotatorNotes T1\t8500/3",
        "",
        "T2\tTUMOR 0 9;19 29\tCarcinoma lobulillar",
        "N1\tReference T2 ICDO:8520/3\tlobular",
        "A1\tnegated T2",
        "T3\tTUMOR 0 9\tCarcinoma",
        "A2\tclass T3 FAMILIAR",
        "R1\tSame Arg1:T1 Arg2:T2",
        "E1\tFinding:T1",
        "A3\tnegated E1",
        "*\tEquiv T1 T2",
    ]
    assert read(tmp_path, "\r\n".join(lines)) == [
        Mention(0, 9, "Carcinoma", "TUMOR", attributes={"class": "FAMILIAR"}),
        Mention(0, 16, "Carcinoma ductal", "TUMOR", "8500/3"),
        Mention(0, 29, "Carcinoma lobulillar", "TUMOR", "8520/3", None, {"negated": True}, [(0, 9), (19, 29)]),
    ]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("T2\tTUMOR 1 10\tCarcinoma", "is not the text that is quoted"),
        ("T2\tTUMOR 20 99\tx", "runs past"),
        ("T2\tTUMOR 9 9\t", "does not end after it starts"),
        ("T2\tTUMOR cero 9\tCarcinoma", "expected a label and offsets"),
        ("T1\tTUMOR 0 9\tCarcinoma", "used twice"),
        ("#1\tAnnotatorNotes T7\t8000/3", "not in the file"),
        ("Carcinoma ductal", "not a BRAT line"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, cause):
    with pytest.raises(CodificaError, match=rf"a\.ann:2: .*{cause}") as raised:
        read(tmp_path, f"T1\tTUMOR 0 9\tCarcinoma\n{line}\n")
    assert "Carcinoma" not in str(raised.value)


@st.composite
def documents(draw):
    text = draw(st.text("abñ😀 \t\r\n\u2028\ufeff", min_size=4, max_size=30))
    mentions = {}
    for edges in draw(st.lists(st.lists(st.integers(0, len(text)), min_size=2, max_size=4, unique=True), max_size=4)):
        edges = sorted(edges)
        offsets = list(zip(edges[::2], edges[1::2], strict=False))
        # Fragments with only a line break between them are read as one span.
        if len(offsets) > 1 and re.fullmatch(r"\s*[\r\n]\s*", text[offsets[0][1] : offsets[1][0]]):
            continue
        mentions[offsets[0][0], offsets[-1][1]] = Mention(
            offsets[0][0],
            offsets[-1][1],
            " ".join(text[start:end] for start, end in offsets),
            "X",
            draw(st.sampled_from([None, "011", "SCTID: 7"])),
            attributes=draw(st.sampled_from([{}, {"negated": True, "class": "OTROS"}])),
            fragments=offsets if len(offsets) > 1 else [],
        )
    spans = [mentions[key] for key in sorted(mentions)]
    entities = [replace(span, label="E", code=None) for span in spans if draw(st.booleans())]
    return Document("carpeta/nota.1", text, spans, entities=entities)


@given(documents())
def test_brat_survives_a_write_and_a_read(document):
    with tempfile.TemporaryDirectory() as folder:
        write_brat([document], Path(folder))
        [again] = read_brat(Path(folder))
    assert (again.id, again.text, again.mentions) == (document.id, document.text, document.mentions)
    assert again.entities == document.entities


def test_a_models_entities_are_entities_again_for_evaluate_and_train(cli, checkpoint, tmp_path):
    notes = invented.occupation_notes(6)
    (tmp_path / "notes.jsonl").write_text("".join(json.dumps({"id": n.id, "text": n.text}) + "\n" for n in notes))
    brat, records = tmp_path / "brat", tmp_path / "out.jsonl"
    for form, out in (("brat", brat), ("jsonl", records)):
        cli("annotate", tmp_path / "notes.jsonl", "-m", checkpoint("joint"), "-f", form, "-o", out)
    assert "codifica_entity\tArg:ENFERMEDAD|" in (brat / "annotation.conf").read_text()
    assert json.loads(cli("evaluate", "--gold", brat, "--pred", records, "--json").out)["ner"]["f1"] == 1
    task = codifica.train({"kind": "dictionary", "entities": True}, brat, tmp_path / "model").task
    assert task.entities == ["SINTOMA"] and "SINTOMA" not in task.labels


@pytest.mark.parametrize(("note", "counts"), [("", (0, 2)), ("#1\tAnnotatorNotes T2\t8500/3", (1, 1))])
def test_a_span_added_with_an_entitys_label_is_an_entity_unless_it_has_a_code(tmp_path, note, counts):
    read(tmp_path, f"T1\tE 0 9\tCarcinoma\nA1\tcodifica_entity T1\nT2\tE 10 16\tductal\n{note}")
    [document] = read_brat(tmp_path)
    assert (len(document.mentions), len(document.entities)) == counts


@pytest.mark.parametrize(
    ("archive", "sizes"),
    [
        ("cantemist.zip", {"train": 501, "dev1": 250, "dev2": 250, "background": 4924}),
        ("meddoprof-training-set.zip", {"train": 1000, "dev": 200}),
        ("nubes-sample-002.zip", None),
    ],
)
def test_the_real_corpora_read_without_error(corpora, archive, sizes):
    splits = read_splits(corpora / archive)
    assert sizes is None or {name: len(documents) for name, documents in splits.items()} == sizes
    assert sum(len(document.mentions) for documents in splits.values() for document in documents) > 2000


CODES = ["8140/3", "8140/3/H", "M 8140/3", "2211.1", "011", "SCTID: 73438004", "SCTID 73438004", "R52", "M25.50", "r52"]
CODES += ["BW03ZZZ", "0TTB", "GZHZZZZ", "gzhzzzz", "250.00", "V58.69", "CHEBI:15365", "NO_CODE", "1234+5678"]
REMARKS = ["revisar con el servicio", "revisar", "dudoso", "DUDOSO", "8140/3 revisar", "8140/3?", "¿R52?", "check"]
REMARKS += ["ojo: 8140/3", "8140/3,revisar"]


def codes_read(folder, notes):
    """Each note is on a mention of a file of its own."""
    documents = [Document(f"{n:03}", "linfoma", [Mention(0, 7, "linfoma", "X", note)]) for n, note in enumerate(notes)]
    write_brat(documents, folder)
    return [mention.code for document in read_brat(folder) for mention in document.mentions]


@pytest.mark.parametrize("others", [[], [None] * 5, ["8000/3"] * 5])
@pytest.mark.parametrize("note", [*CODES, *REMARKS])
def test_a_note_that_tells_by_itself(tmp_path, note, others):
    assert codes_read(tmp_path, [note, *others]) == [note if note in CODES else None, *others]


@pytest.mark.parametrize(
    ("codes", "remarks"),
    [
        (["maligno"], []),
        (["cáncer de mama", "cáncer de colon y recto", "melanoma"], []),
        (["benigno", "maligno"] * 4 + ["dudoso"] * 3 + ["carcinoma in situ"], ["revisar", "maligno revisar"]),
        (["benigno", "maligno"] * 4, ["el margen no queda claro aquí"]),
        (["benigno", "maligno"] * 2 + ["raro"] + [None] * 40, ["revisar con el servicio"]),
        (["DM2"] * 8 + ["HTA", "EPOC"], ["REVISAR"]),
        (["G1", "G2", "G3", "GX"], []),
        (["CIE10: R52", "CIE10: M25.50"], []),
        (["R52"] * 10 + ["izquierda", "derecha"] * 3, []),
        (["8140/3"] * 3, ["raro", "8140/3 o 8500/3"]),
        (["8140/3"] * 40, ["raro", "mal escrito"] * 2),
        (["2211.1", "SCTID: 73438004"], ["capataz"]),
        (["R52", "BW03ZZZ"], ["lateralidad"] * 2),
        ([None] * 9, ["raro", "lo dice su hija"]),
        ([], ["revisar"] * 5),
    ],
)
def test_the_corpus_tells_whether_words_are_codes(tmp_path, capsys, codes, remarks):
    assert codes_read(tmp_path, codes + remarks) == codes + [None] * len(remarks)
    assert (f"not codes: {len(remarks)} " in capsys.readouterr().err) is bool(remarks)


def test_remarks_beside_codes_are_counted_once_for_all_splits_and_not_quoted(tmp_path, capsys):
    clean = read_splits(invented.write_cantemist(tmp_path, 2))
    for path in tmp_path.rglob("*-1.ann"):
        path.write_bytes(path.read_bytes() + b"#9\tAnnotatorNotes T1\tEustaquia\n")
    assert read_splits(tmp_path) == clean
    [said] = capsys.readouterr().err.splitlines()
    assert "not codes: 3 (the first at tumor0-1.ann:7)" in said and "Eustaquia" not in said


@pytest.mark.parametrize(
    ("text", "start", "habit"),
    [
        ("Uno\r\nDos\r\nlinfoma\r\n", 8, "count CRLF as one character"),
        ("😀😀 linfoma.", 5, "count UTF-16 units"),
        ("😀\r\n\r\n\r\nlinfoma", 5, "count CRLF as one character and count UTF-16 units"),
        ("\ufefflinfoma", 0, "leave out the BOM"),
    ],
)
def test_miscounted_brat_offsets_are_mended_with_a_warning(tmp_path, caplog, text, start, habit):

    line = f"T1\tX {start} {start + 7}\tlinfoma\n"
    [mention] = read(tmp_path, line, text)
    assert text[mention.start : mention.end] == "linfoma"
    assert f"the offsets {habit}, and were mended" in caplog.text
    with pytest.raises(CodificaError, match=r"a\.ann:2: "):
        read(tmp_path, f"{line}T2\tX 0 2\tno\n", text)
