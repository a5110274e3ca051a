import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors import safe_open

import codifica
from tests import invented, tiny


def answers(document):
    return [(m.start, m.end, m.label, m.code, m.attributes.get("class")) for m in document.mentions]


@pytest.mark.parametrize(
    "name", ["compact", "multihead", "two-experts", "dictionary", "ensemble", "occupations", "joint"]
)
def test_a_reloaded_model_codes_new_notes(checkpoint, name):
    notes = (invented.occupation_notes if name in ("occupations", "joint") else invented.tumour_notes)(10, seed=7)
    predicted = codifica.load(checkpoint(name)).annotate([note.text for note in notes])
    right = sum(len(set(answers(a)) & set(answers(b))) for a, b in zip(predicted, notes, strict=True))
    assert right >= 27


def test_the_joint_model_finds_the_complementary_entities(checkpoint):
    document = codifica.load(checkpoint("joint")).annotate("Acude por fiebre de 3 días. El paciente es albañil.")
    assert [(entity.text, entity.label) for entity in document.entities] == [("fiebre", "SINTOMA")]


def test_a_mention_across_a_windows_edge_comes_out_whole(checkpoint):
    model = codifica.load(checkpoint("compact"))
    for padding in range(model.config.window):
        text = "Buen estado. " * padding + "La biopsia muestra carcinoma ductal infiltrante."
        assert [mention.text for mention in model.annotate(text).mentions] == ["carcinoma ductal infiltrante"]


def test_lists_streams_and_empty_texts(checkpoint):
    model = codifica.load(checkpoint("compact"))
    texts = ["", "Diagnóstico: melanoma.", " \n"]
    assert [len(document.mentions) for document in model.annotate(texts)] == [0, 1, 0]
    assert list(model.annotate(iter(texts))) == model.annotate(texts)
    with pytest.raises(codifica.CodificaError, match="not NoneType"):
        model.annotate([None])


def test_the_identity_follows_the_weights(checkpoint):
    model = codifica.load(checkpoint("compact"))
    before = model.annotate("").model
    assert before == codifica.load(checkpoint("compact")).annotate("").model
    with torch.no_grad():
        model.tag_head.bias += 1
    assert model.annotate("").model != before


@pytest.mark.parametrize("name", ["multihead", "compact", "joint"])
@settings(max_examples=8)
@given(seed=st.integers(0, 1000))
def test_context_and_special_tokens_get_no_gradient_from_the_loss(checkpoint, name, seed):
    model = codifica.load(checkpoint(name))
    notes = (invented.occupation_notes if name == "joint" else invented.tumour_notes)(2, seed)
    windows = codifica.WindowDataset(model, notes)
    items = [windows[index] for index in range(len(windows))]
    states = []
    model.encoder.register_forward_hook(lambda module, inputs, output: states.append(output.last_hidden_state))
    [gradient] = torch.autograd.grad(model(**codifica.WindowCollator()(items)).loss, states)
    for row, item in zip(gradient, items, strict=True):
        assert row.any(1).nonzero()[:, 0].tolist() == item["word_positions"][item["labels"] != -100].tolist()


def test_the_loss_is_the_sum_of_the_four_cross_entropies(checkpoint):
    model = codifica.load(checkpoint("multihead"))
    batch = codifica.WindowCollator()([codifica.WindowDataset(model, invented.tumour_notes(1))[0]])
    states = model.encoder(batch["input_ids"]).last_hidden_state[0, batch["word_positions"][0]]
    heads = [model.tag_head, *model.code_heads.classifiers]
    targets = [batch["labels"][0], *batch["code_targets"][0].T]
    losses = [torch.nn.functional.cross_entropy(h(states), t) for h, t in zip(heads, targets, strict=True)]
    assert len(losses) == 4
    torch.testing.assert_close(model(**batch).loss, sum(losses))


def test_two_experts_store_one_word_embedding_and_project_only_where_sizes_differ(checkpoint, data):
    with safe_open(checkpoint("two-experts") / "model.safetensors", "pt") as weights:
        names = list(weights.keys())
    assert [name for name in names if "word_embeddings" in name] == ["encoder.first.embeddings.word_embeddings.weight"]
    assert "encoder.bridge.weight" in names

    overrides = tiny.quick_paper(data.bert) | {"second_encoder.name": data.bert}
    model = codifica.new_tagger("cantemist-two-experts", data.cantemist, overrides=overrides)
    assert not list(model.encoder.bridge.parameters())
    model(**codifica.WindowCollator()([codifica.WindowDataset(model, invented.tumour_notes(1))[0]])).loss.backward()
    assert all(parameter.grad is not None for parameter in model.parameters())
