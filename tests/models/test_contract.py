"""What a transformers user expects of any model, for every class. Taggers are token classifiers besides."""

import logging
import pickle

import pytest
import torch
from datasets import Dataset
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoModel, AutoModelForTokenClassification, AutoTokenizer, pipeline

import codifica
from codifica.compact.checkpoint import BUNDLED_FOLDER
from codifica.hub.host import PAPER_CLASSES
from codifica.models.base import CodificaModel, hosted
from codifica.text.words import Words
from tests import invented, outsider
from tests.stored_answers import holds

TAGGERS = ["bundled", "compact", "subwords", "multihead", "two-experts", "joint", "roberta", "sentencepiece"]
ANNOTATORS = [*TAGGERS, "ensemble", "dictionary"]
MODELS = [*ANNOTATORS, "ngram", "seq2seq", "semantic"]
QUICK = ["bundled", "multihead"]
TEXTS = [outsider.TEXT, "Melanoma.", "", invented.tumour_notes(1)[0].text * 3]


def remote(folder, auto_class=AutoModelForTokenClassification, **arguments):
    return auto_class.from_pretrained(folder, trust_remote_code=True, **arguments)


def tokenized(folder, texts=TEXTS, **arguments):
    return remote(folder, AutoTokenizer)(texts, padding=True, return_tensors="pt", **arguments)


def spans(model):
    return [[(m.start, m.end, m.code) for m in document.mentions] for document in model.annotate(TEXTS)]


def loads_with_auto_model_as_it_is(folder):
    model = remote(folder, AutoModel)
    assert outsider.answers(model)["terms"] == outsider.answers(codifica.load(folder))["terms"]
    assert len([*folder.glob("*.py")]) == 1


def pickles(folder):
    model = codifica.load(folder)
    assert holds(outsider.answers(pickle.loads(pickle.dumps(model))), outsider.answers(model))


def loads_in_bfloat16(folder):
    model, terms = remote(folder, AutoModel, dtype=torch.bfloat16), ["linfoma de Hodgkin", "albañil"]
    assert {parameter.dtype for parameter in model.parameters()} == {torch.bfloat16}
    for rounded, exact in zip(model.link(terms, 1), codifica.load(folder).link(terms, 1), strict=True):
        assert [code.score for code in rounded] == pytest.approx([code.score for code in exact], abs=0.05)


def maps_a_dataset_in_two_processes(folder):
    model = remote(folder, AutoModel)
    rows = Dataset.from_dict({"text": TEXTS}).map(lambda row: {"n": len(model.annotate(row).mentions)}, num_proc=2)
    assert list(rows["n"]) == [*map(len, spans(model))]


def batches_in_our_pipeline(folder):
    coding, sizes = pipeline(model=str(folder), trust_remote_code=True), []
    alone, annotate = [coding(text)["mentions"] for text in TEXTS], coding.model.annotate
    coding.model.annotate = lambda texts: sizes.append(len(texts)) or annotate(texts)
    batched = [record["mentions"] for record in coding(TEXTS, batch_size=3)]
    assert sizes == [3, 1]
    assert [[m["text"] for m in row] for row in batched] == [[m["text"] for m in row] for row in alone]


def is_accepted_as_remote_code(folder):
    model = remote(folder, AutoModel)
    document = model.annotate(TEXTS[0])
    assert codifica.show(document).html == codifica.show([document.to_dict()]).html
    assert spans(codifica.ensemble([model, folder])) == spans(codifica.ensemble([folder, folder]))
    assert codifica.load(folder).annotate(document).text == model.annotate(codifica.Document("", TEXTS[0])).text


def tokenizes_raw_text_as_the_pipeline_does(folder):
    splitter, text = (
        hosted(codifica.load(folder)).splitter,
        "LINFOMA de Hodgkin (pT2-N0);\n  el me\u0301dico,ca\u00adso 12.5",
    )
    batch = tokenized(folder, [text, "a"], return_offsets_mapping=True)
    places, subwords = splitter.regroup(batch.input_ids[0].numpy())
    expected = splitter.split((words := Words.from_text(text)).forms)
    assert (subwords.ids.tolist(), subwords.firsts.tolist()) == (expected.ids.tolist(), expected.firsts.tolist())
    assert batch.offset_mapping[0, places[subwords.firsts], 0].tolist() == words.starts.tolist()
    assert (
        batch.attention_mask[1, -1] == 0
        and codifica.load(folder).tokenizer(text).input_ids == batch.input_ids[0].tolist()
    )


def gives_logits_and_a_loss(folder):
    model, batch = remote(folder), tokenized(folder)
    assert list(model.config.id2label.values()) == [
        "O",
        *(f"{p}-{label}" for label in hosted(model).task.labels for p in "BI"),
    ]
    logits = model(**batch).logits
    assert logits.shape == (*batch.input_ids.shape, model.config.num_labels)
    labels = logits.argmax(-1).masked_fill(batch.attention_mask == 0, -100)
    loss, again = model(**batch, labels=labels, return_dict=False)
    assert torch.allclose(loss, torch.nn.functional.cross_entropy(again.transpose(1, 2), labels), atol=1e-6)
    assert loss < model(**batch, labels=torch.ones_like(labels)).loss < 100


def ignores_padding_on_either_side(folder):
    model = remote(folder)
    alone = model(tokenized(folder, TEXTS[:1]).input_ids).logits[0].softmax(-1)
    right, left = (model(**tokenized(folder, padding_side=side)).logits[0].softmax(-1) for side in ("right", "left"))
    assert torch.allclose(right[: len(alone)], alone, atol=1e-4) and torch.allclose(
        left[-len(alone) :], alone, atol=1e-4
    )


def runs_in_the_stock_pipeline(folder):
    model = codifica.load(folder)
    notes = invented.occupation_notes(12) if hosted(model).task.name == "meddoprof" else invented.tumour_notes(12)
    strategy = "simple" if folder.name in ("roberta", "sentencepiece") else "first"
    stock = pipeline("token-classification", model=str(folder), trust_remote_code=True, aggregation_strategy=strategy)
    results = stock([*(note.text for note in notes), ""], batch_size=4)
    predicted = {(n, e["start"], e["end"], e["entity_group"]) for n, entities in enumerate(results) for e in entities}
    expected = {(n, m.start, m.end, m.label) for n, note in enumerate(model.annotate(notes)) for m in note.mentions}
    assert len(predicted & expected) >= 0.9 * len(expected) > 0


def gives_hidden_states_and_embeddings(folder):
    model, batch = remote(folder), tokenized(folder)
    states = model(**batch, output_hidden_states=True).hidden_states
    assert states[-1].shape == (*batch.input_ids.shape, model.tag_head.in_features)
    assert model(**batch).hidden_states is None
    if getattr(model, "crf", None) is None:
        places, subwords = hosted(model).splitter.regroup(batch.input_ids[-1].numpy())
        firsts = places[subwords.firsts]
        from_states = model.tag_head(states[-1][-1, firsts]).log_softmax(-1)
        assert torch.allclose(from_states[:, 0], model(**batch).logits[-1, firsts, 0], atol=1e-4)
    assert model.get_input_embeddings() in list(model.encoder.modules())


def checkpoints_activations(folder):
    model, batch = remote(folder).train(), tokenized(folder)

    def step():
        torch.manual_seed(0)
        model.zero_grad()
        saved = []
        with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x.numel()) or x, lambda x: x):
            loss = model(**batch, labels=torch.zeros_like(batch.input_ids)).loss
        loss.backward()
        return sum(saved), torch.cat(
            [weight.grad.flatten() for weight in model.parameters() if weight.grad is not None]
        )

    stored, gradient = step()
    model.activation_checkpointing_enable()
    fewer, same = step()
    assert fewer < stored and torch.allclose(gradient, same, atol=1e-5)


def trains_with_lora(folder):
    model, batch = remote(folder), tokenized(folder, TEXTS[:1])
    # peft has no adapter for an LSTM, so a compact tagger's goes on its head.
    targets = (["tag_head"], None) if hosted(model).is_compact else (["query", "value"], ["tag_head"])
    config = LoraConfig(task_type="TOKEN_CLS", target_modules=targets[0], modules_to_save=targets[1])
    torch.manual_seed(0)
    before, lora = spans(model), get_peft_model(model, config)
    optimizer = torch.optim.Adam([weight for weight in lora.parameters() if weight.requires_grad], 0.05)
    for _ in range(12):
        lora(**batch, labels=torch.ones_like(batch.input_ids)).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    after, logits = (
        hosted(lora).pipeline().analyse([codifica.Document("", TEXTS[0])])[0].scores.tags,
        lora(**batch).logits,
    )
    merged = lora.merge_and_unload()
    assert spans(merged) != before and torch.allclose(merged(**batch).logits.softmax(-1), logits.softmax(-1), atol=1e-3)
    assert hosted(merged).pipeline().analyse([codifica.Document("", TEXTS[0])])[0].scores.tags == pytest.approx(
        after, abs=0.06
    )


CONTRACT = {
    loads_with_auto_model_as_it_is: MODELS,
    pickles: MODELS,
    loads_in_bfloat16: MODELS,
    maps_a_dataset_in_two_processes: ANNOTATORS,
    batches_in_our_pipeline: ANNOTATORS,
    is_accepted_as_remote_code: ANNOTATORS,
    tokenizes_raw_text_as_the_pipeline_does: TAGGERS,
    gives_logits_and_a_loss: TAGGERS,
    ignores_padding_on_either_side: TAGGERS,
    runs_in_the_stock_pipeline: TAGGERS,
    gives_hidden_states_and_embeddings: TAGGERS,
    checkpoints_activations: TAGGERS,
    trains_with_lora: TAGGERS,
}


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    ("clause", "name"),
    [
        pytest.param(clause, name, id=f"{name}-{clause.__name__}", marks=() if name in QUICK else pytest.mark.slow)
        for clause, names in CONTRACT.items()
        for name in names
    ],
)
def test_the_contract(clause, name, checkpoint, caplog, monkeypatch):
    folder = BUNDLED_FOLDER / "cantemist" if name == "bundled" else checkpoint(name)
    monkeypatch.setattr(logging.getLogger("transformers"), "propagate", True)
    caplog.clear()
    clause(folder)
    warned = [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]
    # Any BERT says this of itself under activation checkpointing.
    assert [message for message in warned if "use_cache" not in message] == []


@pytest.mark.slow
def test_the_contract_covers_every_class(checkpoint):
    assert {type(codifica.load(checkpoint(name))) for name in MODELS[1:]} == {
        *CodificaModel._classes.values(),
        *PAPER_CLASSES.values(),
    }


def test_a_saved_adapter_loads_over_its_base(checkpoint, tmp_path):
    config = LoraConfig(target_modules=["query"], modules_to_save=["tag_head"], init_lora_weights=False)
    lora, batch = get_peft_model(remote(checkpoint("multihead")), config).eval(), tokenized(checkpoint("multihead"))
    lora.save_pretrained(tmp_path)
    loaded = PeftModel.from_pretrained(remote(checkpoint("multihead")), tmp_path)
    assert torch.equal(loaded(**batch).logits, lora(**batch).logits)


@pytest.mark.slow
def test_saving_the_tokenizer_again_changes_no_answer(checkpoint, tmp_path):
    model = codifica.load(checkpoint("roberta"))
    model.save_pretrained(tmp_path)
    remote(tmp_path, AutoTokenizer).save_pretrained(tmp_path)
    assert outsider.answers(codifica.load(tmp_path)) == outsider.answers(model)


def test_a_model_that_is_trained_on_loses_its_cards_scores(tmp_path):
    model = codifica.load()
    assert "Strict, in per cent" in model.card
    model.train().save_pretrained(tmp_path)
    assert "were not recorded" in (tmp_path / "README.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("labels", [{"num_labels": 9}, {"id2label": {0: "O", 1: "B-X", 2: "I-X"}}])
def test_other_labels_are_refused(checkpoint, labels):
    with pytest.raises(codifica.CodificaError, match="has the labels O, B-MORFOLOGIA_NEOPLASIA"):
        codifica.Tagger.from_pretrained(checkpoint("compact"), **labels)
