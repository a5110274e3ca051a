import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import codifica
from codifica.hub.acceleration import int8_encoder, state_error
from codifica.text.subwords import Subwords
from codifica.text.windows import cut_passages
from tests import invented

TEXTS = [note.text + "La exploración es normal. " * 40 for note in invented.tumour_notes(6, seed=3)]


def answers(model):
    return [[(m.start, m.end, m.code) for m in document.mentions] for document in model.annotate(TEXTS)]


@given(st.lists(st.tuples(st.integers(1, 5), st.integers(0, 9)), max_size=80), st.integers(1, 20), st.integers(0, 20))
def test_passages_own_each_candidate_once_and_fit_a_window(words, size, context):
    lengths = np.array([length for length, _ in words], int)
    candidates = [word for word, (_, draw) in enumerate(words) if draw == 0]
    windows = cut_passages(
        Subwords(np.arange(lengths.sum()), lengths.cumsum() - lengths), candidates, size, context, [], []
    )
    owned = [word for window in windows for word in window.own]
    assert len(owned) == len(set(owned)) and set(candidates) <= set(owned)
    assert all(len(window.input_ids) <= size + 2 * context for window in windows)


def test_with_a_scout_the_encoder_reads_less_and_answers_the_same(checkpoint, tmp_path):
    model, read = codifica.load(checkpoint("multihead")), []
    model.encoder.register_forward_hook(lambda _, inputs, output: read.append(output[0].shape[:2].numel()))
    expected, whole, identity = answers(model), sum(read), model.identity
    read.clear()
    assert answers(codifica.accelerate(model, scout=checkpoint("compact"))) == expected
    assert sum(read) < whole / 3 and model.identity != identity
    model.save_pretrained(tmp_path)
    assert codifica.load(tmp_path).identity == identity


def test_a_chain_of_compact_encoders_counts_as_compact(data):
    model = codifica.new_tagger("cantemist-deep", data.cantemist, overrides={"encoder.vectors": None})
    with pytest.raises(codifica.CodificaError, match="has no pretrained encoder"):
        codifica.accelerate(model, int8=True)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["multihead", "two-experts"])
def test_int8_answers_as_fp32_does(checkpoint, name):
    pytest.importorskip("onnxruntime")
    model = codifica.load(checkpoint(name))
    expected = answers(model)
    codifica.accelerate(model, int8=True).encoder.register_forward_hook(lambda *_: pytest.fail("torch's encoder ran"))
    assert answers(model) == expected


@pytest.mark.slow
def test_int8_rounds_a_window_alike_whatever_shares_its_batch(checkpoint):
    pytest.importorskip("onnxruntime")
    encode = codifica.accelerate(codifica.load(checkpoint("multihead")), int8=True).host.int8_encoder
    ids, mask = torch.arange(5, 41).reshape(3, 12), torch.ones(3, 12, dtype=torch.long).tril(6)
    assert encode(ids, mask)[0][0, :7].equal(encode(ids[:1, :7], mask[:1, :7])[0][0])


@pytest.mark.slow
def test_int8_copes_with_a_token_of_huge_activations_and_refuses_what_it_cannot_round(checkpoint):
    pytest.importorskip("onnxruntime")
    model = codifica.load(checkpoint("multihead"))
    # As LaBSE's [CLS] has. Each linear layer gets that token's input a thousand times larger.
    for layer in model.encoder.encoder.layer:
        layer.output.dense.register_forward_pre_hook(
            lambda _, inputs: inputs[0] * (1 + 999 * (torch.arange(inputs[0].shape[1]) == 0))[:, None]
        )
    assert state_error(model.host, int8_encoder(model.host)) < 0.1

    model = codifica.load(checkpoint("multihead"))
    with torch.no_grad():
        # One feature is huge in every token, and its weights make up for it.
        for layer in model.encoder.encoder.layer:
            layer.intermediate.dense.bias[0], layer.output.dense.weight[:, 0] = 1e5, 0
    with pytest.raises(codifica.CodificaError, match="gives wrong answers; leave out int8"):
        codifica.accelerate(model, int8=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--int8"], "has no pretrained encoder"),
        (["--device", "cuda:99"], "has no device"),
        (["--int8", "--device", "cuda"], "int8 runs on the CPU alone"),
    ],
)
def test_an_option_that_cannot_apply_is_refused(cli, options, message):
    assert message in cli("annotate", "-", *options).err


def test_int8_refuses_a_model_that_is_not_on_the_cpu(checkpoint):
    with pytest.raises(codifica.CodificaError, match="CPU alone, not on meta"):
        codifica.accelerate(codifica.load(checkpoint("multihead")).to("meta"), int8=True)
