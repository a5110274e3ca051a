import json

import pytest
from huggingface_hub import ModelCard
from transformers import AutoModel, Trainer, TrainingArguments

import codifica
from codifica.training.card import write_card
from codifica.training.recipe import read_recipe
from tests import invented, mock_hub, outsider, tiny

CLASSES = ["multihead", "two-experts", "joint", "ensemble", "seq2seq", "semantic", "compact"]


@pytest.mark.slow
def test_every_class_is_pushed_whole_then_loads_by_id_and_again_offline(cli, stand_in, checkpoint, tmp_path):
    for name in CLASSES:
        assert cli("push", checkpoint(name), f"clinic/{name}").status == 0
    assert all(repository.private for repository in stand_in.repositories.values())
    models = [codifica.load(checkpoint(name)) for name in CLASSES]
    for offline in ("0", "1"):
        environment = stand_in.environment | {"HF_TOKEN": mock_hub.TOKEN, "HF_HUB_OFFLINE": offline}
        results = outsider.answers_without_codifica([f"clinic/{name}" for name in CLASSES], tmp_path, environment)
        assert [*map(outsider.agree, results, models)] == [True] * len(CLASSES)


def test_revision_token_and_cache_dir_reach_every_file(stand_in, checkpoint, tmp_path):
    first = codifica.load(checkpoint("ensemble"))
    revision = first.push_to_hub("clinic/model").oid
    codifica.ensemble([checkpoint("occupations"), checkpoint("joint")]).push_to_hub("clinic/model")
    arguments = {"revision": revision, "token": mock_hub.TOKEN, "cache_dir": str(tmp_path / "cache")}
    results = outsider.answers_without_codifica(["clinic/model"], tmp_path, stand_in.environment, **arguments)
    assert results == [outsider.answers(first)]
    assert not list((tmp_path / "home").glob("hub/models--*/blobs/*"))
    assert codifica.load("clinic/model", **arguments).identity == first.identity


def test_each_push_during_training_is_complete_and_holds_no_training_text(cli, stand_in, data, tmp_path):
    settings = tiny.COMPACT | tiny.LINKER | {"training.steps": 4, "training.checkpoint_steps": 2}
    options = [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]
    result = cli(
        "train", "cantemist", "--data", data.cantemist, "--out", tmp_path / "m", "--push", "clinic/m", *options
    )
    commits = list(stand_in.repositories["clinic/m"].commits.values())
    assert (result.status, len(commits)) == (0, 3)
    for files in commits:
        assert {"model.safetensors", "tokenizer.json", "modeling.py", "README.md"} <= set(files)
        assert json.loads(files["config.json"])["linker"]
        assert not any(b"La biopsia muestra" in content for content in files.values())
    card = ModelCard(commits[-1]["README.md"].decode())
    assert (card.data.language, card.data.pipeline_tag) == (["es"], "token-classification")
    assert [result.dataset_split for result in card.data.eval_results] == ["dev2"] * 3
    assert "not hospital records" in card.text and "with their site" in card.text


@pytest.mark.parametrize("name", ["multihead", "compact"])
def test_a_push_adds_tags_to_the_whole_card_also_from_remote_code(stand_in, checkpoint, name):
    stand_in.repositories["clinic/open"] = mock_hub.Repository(private=False)
    for model in (codifica.load(checkpoint(name)), AutoModel.from_pretrained(checkpoint(name), trust_remote_code=True)):
        commit = model.push_to_hub("clinic/m", tags=["oncology"], commit_message="Tagged").oid
        card = ModelCard(stand_in.repositories["clinic/m"].commits[commit]["README.md"].decode())
        assert card.data.tags[-2:] == ["custom_code", "oncology"] and stand_in.repositories["clinic/m"].private
        assert card.data.datasets == ["cantemist"] and card.data.widget and "@inproceedings" in card.text
        assert [result.dataset_split for result in card.data.eval_results] == ["dev2"] * 3
        with pytest.raises(ValueError, match="clinic/open is public"):
            model.push_to_hub("clinic/open")


def test_refusals_are_clear_and_a_public_repository_needs_consent(cli, stand_in, checkpoint, monkeypatch):
    model = checkpoint("compact")
    stand_in.repositories["clinic/open"] = mock_hub.Repository(private=False)
    assert "clinic/open is public" in cli("push", model, "clinic/open").err
    assert not stand_in.repositories["clinic/open"].commits
    assert cli("push", model, "clinic/open", "--public").status == 0
    monkeypatch.setenv("HF_TOKEN", "hf_wrong")
    assert cli("push", model, "clinic/m").err == "error: clinic/m: not pushed: the token was refused\n"
    monkeypatch.delenv("HF_TOKEN")
    assert "no Hugging Face token" in cli("push", model, "clinic/m").err
    assert codifica.load(model).annotate("Diagnóstico: melanoma.").mentions


@pytest.mark.slow
def test_a_plain_trainers_own_push_gives_a_repository_that_loads_without_a_warning(stand_in, data, tmp_path):
    model = codifica.new_tagger(
        "compact", data.cantemist, overrides=tiny.COMPACT | tiny.LINKER | {"linker.training.epochs": 9}
    )
    arguments = TrainingArguments(tmp_path / "out", max_steps=2, use_cpu=True, hub_model_id="clinic/plain")
    windows = codifica.WindowDataset(model, invented.tumour_notes(4))
    trainer = Trainer(model, arguments, codifica.WindowCollator(), windows, processing_class=model.tokenizer)
    trainer.train()
    revision = trainer.push_to_hub().oid
    assert model.link("melanoma")[0].code == "8720/3"
    environment = stand_in.environment | {"HF_TOKEN": mock_hub.TOKEN}
    results = outsider.answers_without_codifica(["clinic/plain"], tmp_path, environment, revision=revision)
    assert results == [outsider.answers(model)]


@pytest.mark.parametrize(
    ("licence", "expected"),
    [
        ("Apache License 2.0", ("apache-2.0", None)),
        ("CC BY 4.0", ("cc-by-4.0", None)),
        ("Uso interno", ("other", "uso-interno")),
    ],
)
def test_a_cards_licence_is_one_of_the_hubs_identifiers(licence, expected):
    card = ModelCard(write_card(read_recipe("compact", {"licence": licence}), None)).data
    assert (card.license, card.license_name) == expected
