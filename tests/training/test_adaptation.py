"""Adapting an encoder, and the recipes for a GPU, end to end with a tiny encoder."""

import json

import pytest
from huggingface_hub import ModelCard
from transformers import AutoModelForMaskedLM

import codifica
from tests import invented, tiny

QUICK = {"training.epochs": 30, "training.learning_rate": 0.01, "training.accumulation": 1}


@pytest.fixture(scope="module")
def adapted(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("adapted")
    codifica.train("adapt-encoder", data.cantemist, folder, overrides=QUICK | {"encoder.name": data.bert})
    return folder


def test_an_encoder_adapts_to_a_corpus_without_its_held_out_texts(adapted):
    results = json.loads((adapted / "run.json").read_bytes())["results"]
    [scores] = results["checks"].values()
    assert scores["model"]["perplexity"] < scores["base"]["perplexity"] * 0.7
    # Of 30 training and 8 background notes, one is held out. The 12 of the development sets are not among them.
    assert 25 < results["documents"] <= 37
    assert ModelCard.load(adapted / "README.md").data.pipeline_tag == "fill-mask"
    assert not AutoModelForMaskedLM.from_pretrained(adapted, output_loading_info=True)[1]["missing_keys"]


def test_plain_notes_will_do_and_a_compact_encoder_will_not(cli, data, tmp_path):
    (table := tmp_path / "notes.csv").write_text(
        "texto\nLa biopsia muestra melanoma.\nSin datos de linfoma.\n", "utf-8"
    )
    command = "train", "adapt-encoder", "--data", table, "--out", tmp_path / "out", "--set"
    assert "only a pretrained encoder" in cli(*command, "encoder.name=compact").err
    result = cli(*command, f"encoder.name={data.bert}")
    assert result.status == 0 and "perplexity" in result.out


@pytest.mark.parametrize("task", ["cantemist", "meddoprof"])
def test_the_recipe_for_a_gpu_learns_over_an_adapted_encoder(data, adapted, tmp_path, task):
    corpus, codes = (
        (data.cantemist, data.tumour_codes) if task == "cantemist" else (data.meddoprof, data.occupation_codes)
    )
    overrides = tiny.LINKER | {"linker.synthetic": 40, "encoder.name": str(adapted), "training.learning_rate": 0.005}
    overrides |= {"training.head_learning_rate": 0.01, "training.epochs": 25, "training.checkpoint_steps": 1000}
    model = codifica.train(f"{task}-gpu", corpus, tmp_path, codes, overrides)
    assert json.loads((tmp_path / "run.json").read_bytes())["results"]["scores"]["NORM"] > 70
    assert model.annotate(invented.tumour_notes(1)[0]).seen_in_training is (True if task == "cantemist" else None)
