"""The windows, the collator and the metric, and what people usually do with them in a plain `Trainer`."""

from dataclasses import replace

import pytest
import torch
from torch.nn import functional as F
from transformers import AutoModel, Trainer, TrainingArguments

import codifica
from codifica.models import modeling_cantemist, modeling_meddoprof
from codifica.training.dataset import Mixture, SampledWindows
from codifica.training.recipe import Sampling
from tests import invented, tiny

MODELS = ["multihead", "joint", "occupations"]


def notes_for(name):
    return (invented.occupation_notes if name in ("joint", "occupations") else invented.tumour_notes)(4)


def weighted_loss(outputs, labels, num_items_in_batch=None):
    weights = torch.tensor([0.2] + [1.0] * (outputs.logits.shape[-1] - 1))
    return F.cross_entropy(outputs.logits.flatten(0, 1), labels.flatten(), weights)


def trainer_for(model, notes, folder, loss=None, **settings):
    arguments = TrainingArguments(folder, max_steps=2, use_cpu=True, save_strategy="no", **settings)
    windows = codifica.WindowDataset(model, notes)
    collator, metrics = codifica.WindowCollator(), codifica.SpanF1(model)
    return Trainer(model, arguments, collator, windows, windows, compute_loss_func=loss, compute_metrics=metrics)


def test_an_item_is_flat_tensors_named_as_forward_takes_them(checkpoint):
    model = codifica.load(checkpoint("joint"))
    item = codifica.WindowDataset(model, notes_for("joint"))[0]
    assert set(item) == {"input_ids", "attention_mask", "word_positions", "labels", "layer_targets", "code_targets"}
    assert model(**{name: tensor[None] for name, tensor in item.items()}).loss > 0


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(
    "settings",
    [{"label_smoothing_factor": 0.1}, {"loss": weighted_loss}, {"train_sampling_strategy": "group_by_length"}],
    ids=lambda settings: next(iter(settings)),
)
def test_every_head_learns(checkpoint, tmp_path, name, settings):
    model = codifica.load(checkpoint(name))
    heads = {
        key: tensor.clone() for key, tensor in model.state_dict().items() if "head" in key or key.startswith("crf")
    }
    trainer = trainer_for(model, notes_for(name), tmp_path, **settings)
    trainer.train()
    assert [key for key, before in heads.items() if before.equal(model.state_dict()[key])] == [] and len(heads) > 3
    assert trainer.evaluate()["eval_f1"] > 0.8


@pytest.mark.parametrize("name", ["multihead", "joint"])
def test_a_loss_made_from_the_logits_gives_the_gradient_of_the_models_own(checkpoint, name):
    model = codifica.load(checkpoint(name)).train()
    model.dropout.p = 0
    batch = codifica.WindowCollator()([*codifica.WindowDataset(model, notes_for(name))])
    expected = torch.autograd.grad(model(**batch).loss, [*model.parameters()])
    labels = batch.pop("labels")
    loss = F.cross_entropy(model(**batch).logits.flatten(0, 1), labels.flatten())
    torch.testing.assert_close(torch.autograd.grad(loss, [*model.parameters()]), expected)
    with torch.autocast("cpu", torch.float16), pytest.raises(codifica.CodificaError, match="use bf16"):
        model(**batch)


@pytest.mark.parametrize(
    ("name", "idle"),
    [("multihead", "code_heads"), ("joint", "layer_heads, code_heads"), ("occupations", "layer_heads")],
)
def test_heads_that_get_no_gradient_are_named(checkpoint, capsys, tmp_path, name, idle):
    class TagsAlone(Trainer):
        def compute_loss(self, model, inputs, **unused):
            return weighted_loss(model(**inputs), inputs["labels"])

    for once in (modeling_cantemist.say_once, modeling_meddoprof.say_once):
        once.cache_clear()
    trainer_for(codifica.load(checkpoint(name)), notes_for(name), tmp_path).train()
    assert "not learning" not in capsys.readouterr().err
    trainer = trainer_for(codifica.load(checkpoint(name)), notes_for(name), tmp_path)
    trainer.__class__ = TagsAlone
    trainer.train()
    said = capsys.readouterr().err
    assert "these layers are not learning" in said and idle in said


def test_a_dataset_says_what_it_cannot_represent_and_which_added_tokens_it_never_reads(data, capsys):
    model = codifica.MultiHeadModel.from_encoder(data.bert, labels=["FARMACO"], codes=["N02"])
    model.tokenizer.add_tokens(["HER2", "zzoma"])
    codifica.WindowDataset(model, invented.tumour_notes(1))
    said = capsys.readouterr().err
    assert "3 with a label that is not the task's" in said and said.endswith("words first: HER2\n")


@pytest.mark.parametrize("name", ["multihead", "two-experts", "general"])
def test_added_tokens_are_read_trained_and_saved(checkpoint, tmp_path, name):
    model = (
        codifica.Tagger.from_pretrained(checkpoint("multihead"))
        if name == "general"
        else codifica.load(checkpoint(name))
    )
    model.annotate("Un zzoma.")
    model.tokenizer.add_tokens(["zzoma"])
    model.resize_token_embeddings(len(model.tokenizer), mean_resizing=False)
    notes = [codifica.Document("a", "Un zzoma.", [codifica.Mention(3, 8, "zzoma", "MORFOLOGIA_NEOPLASIA", "8720/3")])]
    assert len(model.tokenizer) - 1 in codifica.WindowDataset(model, notes)[0]["input_ids"]
    trainer = trainer_for(model, notes, tmp_path)
    trainer.train()
    trainer.save_model()
    for loaded in (codifica.load(tmp_path), AutoModel.from_pretrained(tmp_path, trust_remote_code=True)):
        assert (loaded.identity, loaded.link("zzoma")[0].score) == (model.identity, model.link("zzoma")[0].score)


def test_a_compact_vocabulary_cannot_be_resized():
    with pytest.raises(codifica.CodificaError, match="its vocabulary is fixed"):
        codifica.load().resize_token_embeddings(30_000)


def test_a_plain_trainer_works_with_the_parts(data, tmp_path):
    notes = [note.to_dict() for note in invented.tumour_notes(30)]
    model = codifica.new_tagger("cantemist-multihead", notes, overrides=tiny.quick_paper(data.bert))
    trainer = Trainer(
        model,
        TrainingArguments(tmp_path, num_train_epochs=12, learning_rate=0.01, use_cpu=True, save_strategy="no"),
        train_dataset=codifica.WindowDataset(model, notes),
        eval_dataset=codifica.WindowDataset(model, invented.tumour_notes(5, seed=1)),
        data_collator=codifica.WindowCollator(),
        compute_metrics=codifica.SpanF1(model),
    )
    before = trainer.evaluate()["eval_f1"]
    trainer.train()
    assert before < 0.2 < 0.8 < trainer.evaluate()["eval_f1"]
    trainer.save_model()
    assert codifica.load(tmp_path).identity == model.identity


def test_mentions_that_the_scheme_cannot_represent_are_counted(checkpoint):
    label = "MORFOLOGIA_NEOPLASIA"
    spans = [(0, 16, label, "8500/3"), (0, 9, label, "8500/3"), (19, 23, label, "8720/3"), (28, 33, label, "1/2")]
    note = codifica.Document(
        "a", "carcinoma ductal y melanoma tumor", [codifica.Mention(a, b, "", *c) for a, b, *c in spans]
    )
    assert codifica.WindowDataset(codifica.load(checkpoint("multihead")), [note]).unrepresentable == {
        "a longer mention over it": 1,
        "an edge that is not a word's": 1,
        "a code outside the scheme": 1,
    }


def test_each_epoch_keeps_every_mention_and_draws_other_empty_windows(checkpoint):
    notes = [replace(note, text=note.text + "Buen estado. " * 99) for note in invented.tumour_notes(5)]
    windows = SampledWindows(
        codifica.load(checkpoint("compact")), [(n, None) for n in notes], Sampling(empty_share=0.2, shift=True), 0
    )
    epochs = []
    for epoch in range(2):
        Mixture([windows]).draw(epoch)
        items = [windows[index]["labels"] for index in range(len(windows))]
        assert sum((labels > 0).sum() for labels in items) == sum(
            len(mention.text.split()) for note in notes for mention in note.mentions
        )
        epochs.append([labels.tolist() for labels in items])
    assert len(epochs[0]) == len(epochs[1]) and epochs[0] != epochs[1]
