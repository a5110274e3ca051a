"""The papers' named classes, and the points on which their recipes follow the text."""

import json
import shutil

import numpy as np
import pytest
from transformers import AutoModel

import codifica
from codifica.core.task import TASKS
from codifica.hub.encoders import load_encoder
from codifica.pipeline.analysis import TaggerVote, WordScores
from codifica.pipeline.tags import TagSet
from codifica.training.recipe import read_recipe
from tests import invented

TAGS = TagSet(TASKS["cantemist"].labels)


def batch_of(model):
    windows = codifica.WindowDataset(model, invented.tumour_notes(2))
    return codifica.WindowCollator()([windows[index] for index in range(len(windows))])


def test_one_call_builds_the_papers_four_heads_over_the_encoders_own_weights(data, tmp_path):
    model = codifica.MultiHeadModel.from_encoder(data.bert)
    output = model(**batch_of(model))
    assert [head.shape[-1] for head in (output.logits, *output.code_logits)] == [3, 190, 11, 77]
    assert model.get_input_embeddings().weight.equal(AutoModel.from_pretrained(data.bert).get_input_embeddings().weight)
    model.save_pretrained(tmp_path)
    for load in (codifica.load, codifica.MultiHeadModel.from_pretrained):
        loaded = load(tmp_path)
        assert (type(loaded), type(loaded.config)) == (codifica.MultiHeadModel, codifica.MultiHeadConfig)
        assert loaded.identity == model.identity


def test_one_call_builds_the_joint_model_with_its_tree(data):
    model = codifica.JointModel.from_encoder(data.bert)
    assert 700 < model.tree.classifier_count < 1100 and list(model.layers)[:2] == ["class", "ENFERMEDAD"]
    model(**codifica.WindowCollator()([*codifica.WindowDataset(model, invented.occupation_notes(2))])).loss.backward()
    assert all(parameter.grad is not None for parameter in model.parameters())


def test_with_overlaps_the_papers_recipe_gives_a_tagger_that_trains_their_head(data):
    notes = invented.tumour_notes(4)
    outer = notes[0].mentions[0]
    notes[0].mentions.append(codifica.Mention(outer.start - 3, outer.end, "", outer.label, outer.code))
    model = codifica.new_tagger("cantemist-multihead", notes, overrides={"encoder.name": data.bert, "overlaps": True})
    model(**batch_of(model)).loss.backward()
    assert len(model.layer_heads) == 1 and all(parameter.grad is not None for parameter in model.parameters())


def test_both_experts_get_a_gradient(data):
    model = codifica.TwoExpertsModel.from_encoders(data.bert, data.narrow_bert, window=8, context=2)
    model(**batch_of(model)).loss.backward()
    for expert in (model.encoder.first, model.encoder.second):
        assert expert.encoder.layer[0].output.dense.weight.grad.abs().sum() > 0


def test_other_labels_and_codes(data):
    model = codifica.MultiHeadModel.from_encoder(data.bert, labels=["FARMACO"], codes=["N02", "A10"])
    assert model.config.id2label[1] == "B-FARMACO" and {scored.code for scored in model.link("x")} == {"N02", "A10"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"crf": True}, "use a Tagger"), ({"windw": 5}, "no field windw"), ({"window": 400}, "takes 602 positions")],
)
def test_wrong_settings_are_refused(data, settings, message):
    with pytest.raises(codifica.CodificaError, match=message):
        codifica.MultiHeadModel.from_encoder(data.bert, **settings)


def test_the_first_window_is_padded_so_that_own_words_never_come_early(checkpoint):
    model = codifica.load(checkpoint("multihead"))
    batch, context = batch_of(model), model.config.context
    assert batch["word_positions"][batch["labels"] != -100].min() == 1 + context
    assert [1, *[0] * context, 1] in batch["attention_mask"][:, : context + 2].tolist()


def test_a_mentions_code_is_the_one_with_the_best_average_among_its_words():
    codes = {0: [("A", 0.5), ("B", 0.4)], 1: [("A", 0.7), ("B", 0.2)], 2: [("B", 0.65), ("A", 0.3)]}
    assert WordScores(np.zeros((3, 3)), codes=codes).span_codes(range(3))[0] == ("A", pytest.approx(0.5))
    assert WordScores(np.zeros((3, 3)), codes=codes, outside_weights=np.ones(3)).span_codes(range(3))[0] == ("B", 0.65)


class Ballot:
    """One word's whole label."""

    def __init__(self, tag, code, weight):
        self.scores = WordScores(
            np.eye(3, dtype=np.float32)[[tag]], {}, {0: [(code, weight)]}, None, np.array([weight])
        )

    def score_words(self, texts, coded, top_k):
        return [self.scores]


def vote(members):
    return TaggerVote(TASKS["cantemist"], TAGS, [(member, TAGS) for member in members])


def test_tag_and_code_are_voted_together_so_flat_and_two_step_votes_can_find_different_spans():
    inside, outside = Ballot(1, "A", 0.5), Ballot(0, "A", 0.9)
    groups = [[inside, inside, outside], [inside, inside, outside], [Ballot(0, "A", 0.5)] * 3]
    [flat] = vote([member for group in groups for member in group]).score_words([None], [[]], 1)
    [two_step] = vote(map(vote, groups)).score_words([None], [[]], 1)
    assert (flat.tags.argmax(), two_step.tags.argmax()) == (0, 1)
    [split] = vote([Ballot(1, "A", 0.5), Ballot(1, "B", 0.5), Ballot(0, "A", 0.6)]).score_words([None], [[]], 1)
    assert split.tags.argmax() == 0


def test_only_our_own_seq2seq_recipe_drops_words():
    dropouts = [read_recipe(name).linker.word_dropout for name in ("meddoprof-seq2seq-paper", "meddoprof-seq2seq")]
    assert dropouts == [0, 0.08]


@pytest.mark.parametrize(
    ("words", "settings", "expected"),
    [
        (["Ewing", "ewing", "Hodgkin", "más"], None, ["Ewing", "más"]),
        (["ewing", "mas"], None, ["ewing", "mas"]),
        (["Ewing", "ewing", "mas"], {"do_lower_case": True}, ["ewing", "mas"]),
    ],
)
def test_a_cased_vocabulary_without_a_tokenizer_config_keeps_its_case(data, tmp_path, words, settings, expected):
    folder = shutil.copytree(data.bert, tmp_path / "scibert", ignore=shutil.ignore_patterns("*token*"))
    (folder / "vocab.txt").write_bytes("\n".join(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]).encode())
    if settings:
        (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    assert load_encoder(folder)[1].encode("Ewing más", add_special_tokens=False).tokens == expected
