import dataclasses
import json
import shutil

import pytest
from transformers import PreTrainedConfig

import codifica
from codifica.batch.options import PipelineOptions
from codifica.core.resources import read_resource
from codifica.models import modeling
from codifica.pipeline import identity
from tests.stored_answers import STORED

#: As release 1.0 gave them.
RELEASED = {
    "compact": "cantemist@5790a456",
    "dictionary": "cantemist-dictionary@8a0acfb2",
    "ensemble": "ensemble@82895d65",
    "joint": "meddoprof-joint@f98f1bcc",
    "multihead": "cantemist-multihead@7a131dd4",
    "occupations": "meddoprof@d8dabaef",
    "two-experts": "cantemist-two-experts@22cf48dc",
}


def swap_two_words(stored):
    vocabulary = stored["model"]["vocab"]
    *_, first, second = vocabulary
    vocabulary[first], vocabulary[second] = vocabulary[second], vocabulary[first]


def edited(name, file, change, tmp_path):
    folder = shutil.copytree(STORED / name, tmp_path / "model")
    change(stored := json.loads((folder / file).read_bytes()))
    (folder / file).write_text(json.dumps(stored), encoding="utf-8")
    return folder


def resume(cli, tmp_path, begun_with, *options):
    (tmp_path / "notes.jsonl").write_text('{"id": "a", "text": ""}\n{"id": "b", "text": "Melanoma."}\n', "utf-8")
    (tmp_path / "out.jsonl").write_text(json.dumps(codifica.Document("a", "", model=begun_with).to_dict()) + "\n")
    return cli("annotate", tmp_path / "notes.jsonl", "-o", tmp_path / "out.jsonl", "--resume", *options)


@pytest.mark.parametrize(
    ("name", "file", "change"),
    [
        ("compact", "tokenizer.json", swap_two_words),
        ("ensemble", "members.1.tokenizer.json", swap_two_words),
        ("seq2seq", "tokenizer.json", swap_two_words),
        ("semantic", "sentence-encoder/tokenizer.json", swap_two_words),
        ("compact", "config.json", lambda config: config.update(folded=False)),
        ("compact", "config.json", lambda config: config["task"].update(labels=["TUMOR"])),
        ("multihead", "config.json", lambda config: config["encoder"].update(hidden_act="relu")),
        ("dictionary", "dictionary.json", dict.popitem),
    ],
)
def test_what_changes_predictions_changes_the_identity(tmp_path, name, file, change):
    changed = PipelineOptions(str(edited(name, file, change, tmp_path))).build().identity
    assert not changed.is_same_model(codifica.load(STORED / name).identity)


@pytest.mark.parametrize("name", [*RELEASED, "seq2seq", "semantic"])
def test_the_identity_survives_use_saving_and_the_other_runtime(tmp_path, name):
    model = codifica.load(STORED / name)
    before = model.identity
    model.link("melanoma")
    model.config.batch_size = 3
    model.save_pretrained(tmp_path)
    assert model.identity == str(PipelineOptions(str(tmp_path)).build().identity) == before


def test_every_config_field_counts_or_is_known_not_to():
    configs = [model_class.config_class for model_class in modeling.Tagger._classes.values()]
    fields = {field.name for config in configs for field in dataclasses.fields(config)}
    fields -= {field.name for field in dataclasses.fields(PreTrainedConfig)}
    counted_apart = {"linker", "members", "former_type"}
    without_effect = {"format_version", "name", "batch_size", "dropout", "base_models", "training_texts"}
    assert fields - set(identity.SETTINGS) == counted_apart | without_effect


def test_other_cue_rules_give_another_identity_but_a_run_outlives_them(cli, tmp_path, monkeypatch):
    before = codifica.load().identity
    monkeypatch.setitem(read_resource("pipeline/cues.toml")["cues"], "negation", "sin")
    monkeypatch.setattr(identity, "rules_digest", identity.rules_digest.__wrapped__)
    assert codifica.load().identity != before
    result = resume(cli, tmp_path, before)
    assert result.status == 0 and "begun under another release" in result.err


@pytest.mark.parametrize(
    ("begun_with", "options"),
    [
        *((begun_with, ["-m", STORED / name]) for name, begun_with in RELEASED.items()),
        ("cantemist-multihead@fc776045", ["-m", STORED / "multihead", "--scout", STORED / "compact"]),
    ],
)
def test_a_run_begun_under_the_first_release_resumes_with_the_same_checkpoint_alone(cli, tmp_path, begun_with, options):
    assert "begun with the model" in resume(cli, tmp_path, begun_with[:-1] + "0", *options).err
    assert resume(cli, tmp_path, begun_with, *options).status == 0
    again = cli("annotate", tmp_path / "notes.jsonl", "-o", tmp_path / "out.jsonl", "--resume", *options)
    assert again.status == 0
    assert [json.loads(line)["id"] for line in (tmp_path / "out.jsonl").read_bytes().splitlines()] == ["a", "b"]


@pytest.mark.parametrize("begun_with", ["cantemist@e46f627b", "meddoprof@2bf8e29e"])
def test_a_run_begun_with_formerly_bundled_weights_ends_only_with_them(cli, tmp_path, former_bundled, begun_with):
    name = begun_with.partition("@")[0]
    refused = resume(cli, tmp_path, begun_with, "-m", name)
    assert refused.status and len((tmp_path / "out.jsonl").read_bytes().splitlines()) == 1
    assert resume(cli, tmp_path, begun_with, "-m", former_bundled(name)).status == 0
