import json
import logging
from dataclasses import replace

import pytest
from datasets import Dataset, DatasetDict

import codifica
from codifica.io.annotations.brat import format_annotations
from codifica.training.data import gather, read_corpus
from codifica.training.recipe import read_recipe
from codifica.training.run_folder import score_table
from codifica.training.scores import calibrate
from tests import invented

DICTIONARY = {"kind": "dictionary"}


def corpus(*names):
    return {name: invented.tumour_notes(3, seed=seed) for seed, name in enumerate(names)}


def write_folder(folder, splits):
    for name, notes in splits.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        for note in notes:
            (folder / name / f"{note.id}.txt").write_bytes(note.text.encode())
            (folder / name / f"{note.id}.ann").write_bytes(format_annotations(note.mentions).encode())
    return folder


def roles(recipe, data, **splits):
    resolved = gather(read_recipe(recipe, {f"splits.{key}": value for key, value in splits.items()}), data, None).splits
    return tuple(" ".join(names) for names in (resolved.train, resolved.dev, resolved.test))


@pytest.mark.parametrize("recipe", ["compact", "cantemist", "cantemist-multihead", "cantemist-finetune"])
@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("train validation test", ("train", "validation", "test")),
        ("train dev", ("train", "", "dev")),
        ("Training_set val-1 val-2 extra", ("Training_set", "val-1", "val-2")),
        ("train testa testb", ("train", "testa", "testb")),
        ("entrenamiento validación prueba", ("entrenamiento", "validación", "prueba")),
        ("train test", ("train", "", "test")),
        ("devices test", ("devices", "", "test")),
        ("train train2 blind", ("train train2", "", "")),
        ("test", ("test", "", "")),
    ],
)
def test_splits_are_held_out_by_their_names(recipe, names, expected):
    assert roles(recipe, corpus(*names.split())) == expected


def test_a_recipe_may_train_on_any_split_that_it_names():
    data = corpus("train", "dev", "test")
    assert roles("compact", data, train=["train", "dev"], test=["test"]) == ("train dev", "", "test")
    assert roles("compact", data, by_name=False) == ("train dev test", "", "")
    assert roles("compact", data, dev=["sample1"]) == ("train", "sample1 dev", "test")
    with pytest.raises(codifica.CodificaError, match="no split 'tset'"):
        roles("compact", data, test=["tset"])
    with pytest.raises(codifica.CodificaError, match=r"only held-out splits \(dev, test\)"):
        roles("compact", corpus("dev", "test"))
    with pytest.raises(codifica.CodificaError, match="none of the splits latest, gold is named `train`"):
        roles("compact", corpus("latest", "gold"))


def test_a_folder_of_an_unknown_name_beside_train_is_left_out_and_named(tmp_path, caplog):
    data = write_folder(tmp_path / "data", corpus("train", "Ciego"))
    with caplog.at_level(logging.INFO, "codifica"):
        codifica.train(DICTIONARY, data, tmp_path / "run")
    assert "training on train (3 documents); holding out nothing; not using ciego" in caplog.text
    assert roles("compact", read_corpus(data), train=["train", "ciego"]) == ("train ciego", "", "")


def test_the_papers_recipe_is_scored_on_the_test_set_or_else_on_the_split_that_chose_its_checkpoint(checkpoint):
    assert roles("cantemist-multihead", corpus("train", "dev1", "dev2", "test")) == ("train dev1", "dev2", "test")
    assert {row["scored on"] for row in score_table(checkpoint("multihead"))} == {"dev2, which chose the checkpoint"}


@pytest.mark.parametrize("form", ["folder", "nested folder", "records", "DatasetDict"])
def test_a_run_never_learns_from_held_out_data_and_says_so(form, tmp_path, caplog):
    secret = codifica.Document(
        "s", "Un zorbatoma.", [codifica.Mention(3, 12, "zorbatoma", "MORFOLOGIA_NEOPLASIA", "8000/3")]
    )
    splits = {"train": invented.tumour_notes(4), "validation": [secret], "test": [replace(secret, id="t")]}
    if form == "DatasetDict":
        data = DatasetDict({name: Dataset.from_list([n.to_dict() for n in notes]) for name, notes in splits.items()})
    elif form == "records":
        for name, notes in splits.items():
            (tmp_path / f"{name}.jsonl").write_text("".join(json.dumps(note.to_dict()) + "\n" for note in notes))
        data = tmp_path
    else:
        write_folder(tmp_path / "data" / ("2025/brat" if form == "nested folder" else ""), splits)
        data = tmp_path / "data"
    with caplog.at_level(logging.INFO, "codifica"):
        model = codifica.train(DICTIONARY, data, tmp_path / "run")
    assert model.annotate(secret).mentions == []
    assert "training on train (4 documents); holding out validation (1 document) to choose" in caplog.text
    assert "holding out test (1 document) to score" in caplog.text


def test_a_test_split_without_labels_is_not_even_read_as_text():
    data = corpus("train") | {"test": [codifica.Document("t", "Texto reservado " * 20)]}
    data["background"] = [replace(data["test"][0], id="copy"), kept := codifica.Document("b", "Otro texto distinto")]
    gathered = gather(read_recipe("compact"), data, None)
    assert (gathered.unlabelled, gathered.unused) == ([kept], ["test"])


def test_a_held_out_text_that_is_also_trained_on_is_a_warning(tmp_path, caplog):
    codifica.train(DICTIONARY, {"train": invented.tumour_notes(3), "test": invented.tumour_notes(2)}, tmp_path)
    assert "will flatter the scores: 2" in caplog.text


def test_a_run_that_release_1_began_on_every_split_ends_on_them(tmp_path, caplog):
    data, recipe = (
        write_folder(tmp_path / "data", corpus("train", "dev")),
        read_recipe(DICTIONARY, {"splits.by_name": False}),
    )
    stored = {
        "format_version": 1,
        "recipe": recipe.model_dump(),
        "data": gather(recipe, read_corpus(data, False), None).digest(),
    }
    del stored["recipe"]["splits"]["by_name"]
    (tmp_path / "run").mkdir()
    (tmp_path / "run/run.json").write_text(json.dumps(stored))
    codifica.train(DICTIONARY, data, tmp_path / "run")
    assert json.loads((tmp_path / "run/run.json").read_bytes())["results"]["documents"] == 6
    assert "begun by an earlier release" in caplog.text and "holding out nothing" in caplog.text


@pytest.mark.parametrize("names", [("train", "dev"), ("train", "dev", "test")])
def test_the_calibration_is_fitted_and_reported_on_different_documents(checkpoint, names):
    def calibrated(spoil):
        splits = {name: invented.tumour_notes(60, seed=seed) for seed, name in enumerate(names)}
        data = gather(read_recipe("compact"), splits, None)
        model = codifica.load(checkpoint("compact"))
        for note in (*data.dev, *data.test):
            # The gold agrees with all but each note's least sure mention.
            note.mentions = sorted(model.annotate(note).mentions, key=lambda mention: mention.score)[1:]
        for note in (data.test if data.dev else data.test[1::2]) if spoil else ():
            note.mentions = []
        return calibrate(model, data)["calibration"]

    clean, spoilt = calibrated(False), calibrated(True)
    assert clean["curve"] == spoilt["curve"] and clean["error"] < spoilt["error"]


def test_held_out_cases_stay_out_of_training_even_under_another_name(data):
    corpus = dict(read_corpus(data.cantemist))
    fresh = codifica.Document("fresh", " ".join(f"con{'a' * length} sin" for length in range(30)))
    corpus["background"] = [codifica.Document("copy", "Caso 1. " + corpus["dev2"][0].text.upper()), fresh]
    first, second = (
        gather(read_recipe("cantemist", {"splits.dev": [s]}), corpus, None) for s in ("sample1", "sample2")
    )
    ids = [{document.id for document in documents} for documents in (first.train, first.dev, second.dev)]
    assert [len(group) for group in ids] == [30, 6, 6]
    assert not ids[0] & ids[1] and not ids[1] & ids[2]
    assert first.unlabelled == [fresh]
