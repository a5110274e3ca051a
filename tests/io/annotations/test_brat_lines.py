import pytest

from codifica import Document, Mention
from codifica.corpora.splits import read_splits
from codifica.io.annotations.brat import read_brat, write_brat
from tests import invented

CODES = ["8140/3", "8140/3/H", "M 8140/3", "2211.1", "011", "SCTID: 73438004", "SCTID 73438004", "R52", "M25.50", "r52"]
CODES += ["BW03ZZZ", "0TTB", "GZHZZZZ", "gzhzzzz", "250.00", "V58.69", "CHEBI:15365", "NO_CODE", "1234+5678"]
REMARKS = ["revisar con el servicio", "revisar", "dudoso", "DUDOSO", "8140/3 revisar", "8140/3?", "¿R52?", "check"]
REMARKS += ["ojo: 8140/3", "8140/3,revisar"]


def codes_read(folder, notes):
    """Each note is on a mention of a file of its own."""
    documents = [Document(f"{n:03}", "linfoma", [Mention(0, 7, "linfoma", "X", its)]) for n, its in enumerate(notes)]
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
