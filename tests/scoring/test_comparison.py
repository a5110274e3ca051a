"""Comparing two systems, and knowing when a score is of a model's own training texts."""

import json
from dataclasses import replace

import pytest

import codifica
from codifica.corpora.splits import read_splits
from tests import invented

GOLD = invented.tumour_notes(40, seed=11)


def write(path, documents):
    path.write_text("".join(json.dumps(document.to_dict()) + "\n" for document in documents), encoding="utf-8")
    return path


def missing(documents, count):
    """Return the documents with no mentions in the first so many."""
    return [replace(document, mentions=[], codes=[]) if n < count else document for n, document in enumerate(documents)]


@pytest.mark.parametrize(("lost", "is_significant"), [(10, False), (11, False), (17, True)])
def test_a_paired_bootstrap_tells_a_steady_difference_from_chance(cli, tmp_path, lost, is_significant):
    files = [write(tmp_path / f"{name}.jsonl", missing(GOLD, n)) for name, n in (("gold", 0), ("a", 10), ("b", lost))]
    command = "evaluate", "--gold", files[0], "--pred", files[1], "--against", files[2]
    scores = json.loads(cli(*command, "--errors", "--json").out)
    for track in ("ner", "norm", "coding"):
        pair, strict = scores["comparison"][track], scores[track]["strict"]
        assert pair["against"] + pair["difference"] == pytest.approx(strict.get("f1", strict.get("map")))
        assert (pair["p"] < 0.05) == is_significant == (pair["interval"][0] > 0)
    # The second system lies inside the first one's own interval, so only the pairing shows the difference.
    assert scores["comparison"]["ner"]["against"] > scores["errors"]["intervals"]["ner"][0] - 0.05
    assert "Paired bootstrap" in cli(*command).out


def test_a_system_whose_records_are_incomplete_is_not_compared(cli, tmp_path):
    records = [replace(document, model="a@1") for document in GOLD]
    whole, cut = write(tmp_path / "whole.jsonl", records), write(tmp_path / "cut.jsonl", records[:15])
    result = cli("evaluate", "--gold", whole, "--pred", whole, "--against", cut)
    assert result.status == 2 and "cut.jsonl: lacks 25 documents that the other system has" in result.err
    assert "lacks 25 of the 40 documents" in cli("evaluate", "--gold", whole, "--pred", cut).err


def test_a_score_on_training_texts_is_said_to_be_one(cli, checkpoint, data, tmp_path):
    splits = read_splits(data.cantemist)
    resaved = [replace(note, text="\ufeff" + note.text.replace(" ", "  ")) for note in splits["train"]]
    model = codifica.ensemble([checkpoint("multihead"), checkpoint("compact")])
    assert all(document.seen_in_training for document in model.annotate(resaved))
    for split, said in (("train", True), ("dev2", False)):
        predicted = write(tmp_path / f"{split}.jsonl", codifica.load(checkpoint("compact")).annotate(splits[split]))
        result = cli("evaluate", "--gold", data.cantemist, "--split", split, "--pred", predicted)
        assert ("the model was trained on 30 of these 30 texts" in result.err) == said == ("trained on" in result.err)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["jsonl", "submission"])
def test_the_bundled_model_knows_the_cases_that_it_learned(cli, corpora, tmp_path, form):
    gold = write(tmp_path / "gold.jsonl", read_splits(corpora / "cantemist.zip")["dev2"][:3])
    cli("annotate", gold, "-f", form, "-o", tmp_path / f"predicted.{form}".removesuffix(".submission"))
    result = cli("evaluate", "--gold", gold, "--pred", tmp_path / f"predicted.{form}".removesuffix(".submission"))
    assert "was trained on 3 of these 3 texts" in result.err
