"""A corpus of ICD-10 codes, with nested and discontinuous mentions and a span with two codes."""

import json
import logging
import random
import re

import pytest

import codifica
from codifica import Document, Mention
from codifica.core.schemes import SCHEMES, infer_scheme
from codifica.io.annotations.brat import read_brat
from codifica.scoring.tracks import strict_figures
from tests import tiny

#: In a sentence, brackets hold a fragment. Each mention is a label, a code and the numbers of pieces fragments.
SENTENCES = [
    ("Presenta [fiebre] desde ayer.", [("DX", "R50.9", 0)]),
    ("Refiere [dolor] intenso en la zona [lumbar] al andar.", [("DX", "M54.5", 0, 1)]),
    ("Se pide una [ecografía] de mama y [tiroides] sin demora.", [("PR", "BG44ZZZ", 0, 1)]),
    ("Tiene una [[neumonía] por neumococo] extensa.", [("DX", "J13", 0), ("DX", "J18.9", 1)]),
    ("Se observa [hidronefrosis litiásica] derecha.", [("DX", "N13.2", 0), ("DX", "N20.0", 0)]),
    ("Se realiza [colostomía] hoy.", [("PR", "0D1N0Z4", 0)]),
    ("Es portador de [colostomía] antigua.", [("DX", "Z93.3", 0)]),
    ("Acude con su hija a la consulta.", []),
]
SMALL = tiny.RERANKED | {"training.epochs": 25, "linker.training.epochs": 60, "linker.training.learning_rate": 0.05}


def notes(count, seed=0):
    generator, made = random.Random(seed), []
    for number in range(count):
        text, mentions = "", []
        for sentence, labels in generator.sample(SENTENCES, 5):
            fragments, opened = [], []
            for piece in re.split(r"([\[\]])", sentence + " "):
                if piece == "[":
                    opened.append(len(fragments))
                    fragments.append(len(text))
                elif piece == "]":
                    place = opened.pop()
                    fragments[place] = (fragments[place], len(text))
                else:
                    text += piece
            for label, code, *places in labels:
                pieces = [fragments[place] for place in places]
                quote = " ".join(text[start:end] for start, end in pieces)
                mentions.append(
                    Mention(pieces[0][0], pieces[-1][1], quote, label, code, fragments=pieces * (len(pieces) > 1))
                )
        made.append(Document(f"{seed}-{number}", text, mentions))
    return made


def annotations(documents):
    return [sorted((m.offsets, m.text, m.label, m.code) for m in document.mentions) for document in documents]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("overlaps")
    codifica.train("compact", {"train": notes(24), "dev": notes(6, 1)}, folder, overrides=SMALL)
    return folder


def test_every_kind_of_mention_is_learned_and_predicted(run):
    model, gold = codifica.load(run), notes(8, 2)
    assert model.task.scheme.name == "icd10" and model.config.reranker["wordings"]
    assert annotations(model.annotate(gold)) == annotations(gold)


def test_the_tagger_learns_them_without_a_reranker_or_the_corpus_wordings(tmp_path):
    overrides = SMALL | {"reranker": None, "corpus_terms": False, "encoder.members": 1, "training.epochs": 60}
    model, gold = codifica.train("compact", notes(24), tmp_path, overrides=overrides), notes(8, 2)
    assert annotations(model.annotate(gold)) == annotations(gold)
    assert annotations(codifica.ensemble([model, model]).annotate(gold)) == annotations(gold)


def test_they_come_back_through_brat_from_the_command(cli, run, tmp_path):
    gold = notes(4, 2)
    (tmp_path / "notes.jsonl").write_text("".join(json.dumps({"id": d.id, "text": d.text}) + "\n" for d in gold))
    assert cli("annotate", tmp_path / "notes.jsonl", "-m", run, "-f", "brat", "-o", tmp_path / "out").status == 0
    assert annotations(read_brat(tmp_path / "out")) == annotations(gold)
    for name in ("out.csv", "out.xlsx", "out.html", "out.parquet"):
        assert cli("annotate", tmp_path / "notes.jsonl", "-m", run, "-o", tmp_path / name).status == 0


def test_a_label_limits_the_codes(run):
    model = codifica.load(run)
    for label, root in (("DX", "diagnosis"), ("PR", "procedure")):
        rankings = model.link(["fiebre", "colostomía", "ecografía tiroides"], 9, [label] * 3)
        assert {model.task.scheme.path(scored.code)[0] for ranking in rankings for scored in ranking} == {root}


def test_a_run_prints_its_dictionarys_score_beside_its_own(cli, tmp_path):
    for split, count in (("train", 3), ("test", 2)):
        (tmp_path / "data" / split).mkdir(parents=True)
        for note in notes(count, count):
            lines = [
                f"T{n}\t{m.label} {';'.join(f'{a} {b}' for a, b in m.offsets)}\t{m.text}\n"
                f"#{n}\tAnnotatorNotes T{n}\t{m.code}\n"
                for n, m in enumerate(note.mentions, 1)
            ]
            (tmp_path / "data" / split / f"{note.id}.txt").write_text(note.text, encoding="utf-8")
            (tmp_path / "data" / split / f"{note.id}.ann").write_text("".join(lines), encoding="utf-8")
    # Too few notes for the reranker's trees, and too little training for the tagger to find anything.
    settings = [f"--set={key}={json.dumps(value)}" for key, value in (tiny.WORDS | {"training.epochs": 1}).items()]
    result = cli("train", "compact", "--data", tmp_path / "data", "--out", tmp_path / "model", *settings)
    results = json.loads((tmp_path / "model/run.json").read_bytes())["results"]
    assert "taken as ICD-10" in result.err and "0 of" in result.err and "its dictionary" in result.out
    assert results["scores"]["NORM"] >= results["baselines"]["dictionary"]["NORM"] > 0


def test_training_says_what_a_flat_tagger_cannot_represent(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("codifica"), "propagate", True)
    gold = notes(6)
    gaps = sum(bool(m.fragments) for note in gold for m in note.mentions)
    overrides = tiny.WORDS | {"training.epochs": 1, "linker": None, "overlaps": False}
    model = codifica.train("word-level", {"train": gold, "test": notes(6)}, tmp_path, overrides=overrides)
    assert f"{gaps} with a gap in the span" in caplog.text and "with a longer mention over it" in caplog.text
    assert "worse than its dictionary" in caplog.text and strict_figures("", gold, model.annotate(gold))["NORM"] == 0


@pytest.mark.parametrize(
    ("codes", "scheme"),
    [
        ("R50.9 R52 BW03ZZZ 0TTB", "icd10"),
        ("0TJB8ZZ 0VTB", "icd10"),
        ("401.9 250.00 486", "flat"),
        ("V45.81 E849.0 401.9", "flat"),
        ("V45.81 V10.3", "flat"),
        ("C50.4 C18.7", "flat"),
        ("A01 B02", "flat"),
        ("2211.1 221 310.2 5321.1", "esco"),
        ("221 22", "flat"),
        ("8140/3 8500/32", "icdo"),
        ("", "flat"),
    ],
)
def test_a_scheme_is_inferred_only_when_it_is_certain(codes, scheme):
    assert infer_scheme(codes.split()).name == scheme


def test_an_icd10_code_hangs_from_its_category():
    scheme = SCHEMES["icd10"]
    assert scheme.path("C50.411")[3:] == ("C50", "C50.4", "C50.41", "C50.411")
    assert [scheme.broader(code) for code in ("C50.411", "C50.4", "C50", "0TTB")] == ["C50.41", "C50", None, None]
    assert scheme.path("0TTB") == scheme.path("0TTB0ZZ")[:5] and not {*scheme.path("B20")} & {*scheme.path("B201")}
    assert [scheme.differences("C50.4", other) for other in ("C50.9", "C51", "0TTB")] == [
        ["subcategory"],
        ["category"],
        ["classification"],
    ]
