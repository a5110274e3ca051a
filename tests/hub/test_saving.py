"""What is trained is what predicts, and what is saved."""

import importlib
import re
import sys
import textwrap

import pytest
from transformers import AutoModel, Trainer, TrainingArguments, set_seed

import codifica
from codifica.core.errors import warn_once
from codifica.scoring.tracks import strict_figures
from tests import invented, outsider
from tests.models import subclasses

NOTES = [*invented.tumour_notes(4, seed=5), *invented.occupation_notes(4, seed=5)]


def coded(model):
    return [(m.text, m.code) for document in model.annotate(NOTES) for m in document.mentions]


def test_a_new_head_scores_the_same_in_the_trainer_in_annotate_and_reloaded(data, tmp_path):
    set_seed(0)
    model = subclasses.DeeperHead.from_encoder(data.bert, codes=[*invented.TUMOURS.values()], window=12, context=4)
    arguments = TrainingArguments(tmp_path, max_steps=30, learning_rate=0.01, use_cpu=True, save_strategy="no")
    windows, notes = codifica.WindowDataset(model, invented.tumour_notes(20)), invented.tumour_notes(10, seed=3)
    trainer = Trainer(model, arguments, codifica.WindowCollator(), windows, compute_metrics=codifica.SpanF1(model))
    trainer.train()
    f1 = trainer.evaluate(codifica.WindowDataset(model, notes))["eval_f1"]
    assert 0.2 < f1 == pytest.approx(strict_figures("cantemist", notes, model.annotate(notes))["NER"] / 100, abs=1e-4)

    trainer.save_model()
    for loaded in (AutoModel.from_pretrained(tmp_path, trust_remote_code=True), type(model).from_pretrained(tmp_path)):
        assert (type(loaded).__name__, coded(loaded), loaded.identity) == ("DeeperHead", coded(model), model.identity)


@pytest.mark.parametrize(
    ("name", "subclass"), [("multihead", "SilentMultiHead"), ("joint", "SilentJoint"), ("compact", "SilentTagger")]
)
def test_a_subclasss_forward_predicts_and_is_never_taken_for_its_bases(checkpoint, cli, tmp_path, name, subclass):
    base, model = codifica.load(checkpoint(name)), getattr(subclasses, subclass).from_pretrained(checkpoint(name))
    assert (
        coded(base) and not coded(model) and not coded(codifica.ensemble([model])) and model.identity != base.identity
    )

    # Two folders of one name, which transformers would give one config class.
    base.save_pretrained(tmp_path / "base/model")
    model.save_pretrained(folder := tmp_path / "subclass/model")
    assert coded(AutoModel.from_pretrained(tmp_path / "base/model", trust_remote_code=True)) == coded(base)
    AutoModel.from_pretrained(folder, trust_remote_code=True).save_pretrained(tmp_path / "again")
    loaded = AutoModel.from_pretrained(tmp_path / "again", trust_remote_code=True)
    assert (type(loaded).__name__, coded(loaded)) == (subclass, [])
    for load in (codifica.load, type(base).from_pretrained):
        with pytest.raises(codifica.CodificaError, match=subclass):
            load(folder)
    assert f"its class is {subclass}" in cli("annotate", "-", "-m", folder).err
    with pytest.raises(codifica.CodificaError, match=f"a {subclass} cannot be saved with other models"):
        codifica.ensemble([base, model]).save_pretrained(tmp_path / "ensemble")


def test_a_subclasss_decoding_gives_the_mentions_with_the_package_and_without(checkpoint, monkeypatch):
    with_package, alone = (subclasses.FirstWordOnly.from_pretrained(checkpoint("multihead")) for _ in range(2))
    assert coded(with_package) and all(" " not in text and code == "8000/3" for text, code in coded(with_package))
    monkeypatch.setitem(sys.modules, "codifica", None)
    assert [(m.text, m.code) for note in NOTES for m in alone.annotate(note.text).mentions] == coded(with_package)


def test_a_class_whose_code_cannot_be_saved_says_why_and_keeps_its_weights(checkpoint, tmp_path, capsys):
    class Local(subclasses.DeeperHead):
        pass

    model = Local.from_pretrained(checkpoint("multihead"))
    warn_once.cache_clear()
    model.save_pretrained(tmp_path)
    assert "the code of Local is not saved, because it is defined in a notebook" in capsys.readouterr().err
    with pytest.raises(ValueError, match="cannot stand for this Local"):
        AutoModel.from_pretrained(tmp_path, trust_remote_code=True)
    assert outsider.answers(Local.from_pretrained(tmp_path)) == outsider.answers(model)


def test_an_edited_copy_of_the_file_runs_as_remote_code_and_the_package_says_that_it_does_not(
    checkpoint, tmp_path, capsys
):
    codifica.load(checkpoint("multihead")).save_pretrained(tmp_path)
    path = tmp_path / "modeling_cantemist.py"
    path.write_bytes(path.read_bytes().replace(b"for words, label in spans]", b"for words, label in spans[:0]]"))
    assert not coded(AutoModel.from_pretrained(tmp_path, trust_remote_code=True))
    assert coded(codifica.load(tmp_path)) and "is not the installed one" in capsys.readouterr().err


def test_int8_is_refused_for_a_subclass(checkpoint):
    with pytest.raises(codifica.CodificaError, match="which a SilentMultiHead may use"):
        codifica.accelerate(subclasses.SilentMultiHead.from_pretrained(checkpoint("multihead")), int8=True)


def test_a_subclasss_own_tensors_have_their_first_values_after_loading(checkpoint, tmp_path):
    subclasses.Weighted.from_pretrained(checkpoint("multihead")).save_pretrained(tmp_path)
    model = subclasses.Weighted.from_pretrained(tmp_path)
    assert (model.scale.tolist(), model.class_weights.tolist()) == ([2] * 4, [1, 5, 5])


def test_the_manuals_subclass_trains_every_head_and_is_saved_as_it_was_imported(
    root, checkpoint, tmp_path, monkeypatch
):
    page = (root / "docs/changing-the-model.md").read_text(encoding="utf-8")
    code = textwrap.dedent(re.search(r"(?s)    class Auxiliary.*?\n\n(?=\S)", page)[0])
    imports = "import codifica\nfrom torch import nn\nfrom codifica.models.modeling_cantemist import *\n"
    (file := tmp_path / "auxiliary.py").write_text(imports + code, encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    model = importlib.import_module("auxiliary").Auxiliary.from_pretrained(checkpoint("multihead"))
    before = model.inside_head.weight.clone()
    arguments = TrainingArguments(tmp_path / "out", max_steps=2, use_cpu=True, label_smoothing_factor=0.1)
    Trainer(model, arguments, codifica.WindowCollator(), codifica.WindowDataset(model, NOTES[:4])).train()
    assert not before.equal(model.inside_head.weight)
    file.write_text("raise SystemExit('edited while it trained')", encoding="utf-8")
    model.save_pretrained(tmp_path / "saved")
    assert coded(AutoModel.from_pretrained(tmp_path / "saved", trust_remote_code=True)) == coded(model) != []
