import json
import subprocess
import sys

import numpy as np
import pytest
import torch

import codifica
from codifica.compact.arrays import Weights
from codifica.compact.heads import with_outside
from codifica.compact.tagger import WindowTagger
from codifica.models.base import ForwardNetwork
from codifica.text.windows import Batch, cut_windows
from codifica.text.words import Words
from tests import invented

SMALL = {"encoder.vectors": None, "encoder.trained_size": 8, "encoder.hidden_size": 12, "encoder.corpus_size": 4}
SMALL |= {"heads.window": 7, "heads.context": 2, "splits.test": [], "linker": None}
SUBWORDS = {"encoder.level": "subword", "heads.sentences": False}
CHAIN = SUBWORDS | {"second_encoder": {"vocabulary_size": 1, "hidden_size": 10}}
VARIANTS = {
    "crf": ("cantemist", {}),
    "subwords": ("cantemist", SUBWORDS),
    "members": ("meddoprof", {"encoder.members": 3}),
    "attributes and entities": ("meddoprof", {"entities": True}),
    "axis heads": ("cantemist", {"heads.code_heads": "axes", "heads.crf": False}),
    "tree heads": ("meddoprof", {"heads.code_heads": "tree"}),
    "chain": ("cantemist", CHAIN | {"second_encoder.trained_size": 12}),
    "chain with a bridge": ("cantemist", CHAIN | {"second_encoder.trained_size": 6}),
}
TEXTS = [note.text for note in (*invented.tumour_notes(4), *invented.occupation_notes(4))] + ["", "x"]
WITHOUT_TORCH = """
import sys
sys.modules.update(torch=None, transformers=None)
import uvicorn
uvicorn.Server.run = lambda server, sockets: None
from codifica.cli.app import main
main()
"""


@pytest.fixture(params=VARIANTS, scope="module")
def model(request, data):
    """With random weights, whose probabilities are far from 0 and 1."""
    recipe, overrides = VARIANTS[request.param]
    tagger = codifica.new_tagger(recipe, getattr(data, recipe), overrides=SMALL | overrides).eval()
    for parameter in tagger.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    return tagger


def test_numpy_gives_the_probabilities_of_forward(model):
    texts = [Words.from_text(text) for text in TEXTS]
    for words, scores in zip(texts, model.score_words(texts, [[]] * len(texts), 5), strict=True):
        for window in cut_windows(model.splitter.split(words.forms), 7, 2, [], []):
            output = model(*map(torch.from_numpy, Batch.from_windows([window])))
            expected = output.logits.softmax(-1)[0, window.predicted_slice].detach().numpy()
            if output.veto is not None:
                expected = with_outside(
                    expected, np.maximum(expected[:, 0], output.veto[0, window.predicted_slice].detach().numpy())
                )
            np.testing.assert_allclose(scores.tags[window.own], expected, atol=1e-5)


def test_numpy_gives_the_attributes_and_codes_of_the_torch_modules(model):
    texts = [Words.from_text(text) for text in TEXTS]
    arguments = texts, [[range(len(words))] for words in texts], 3
    with torch.no_grad():
        on_torch = WindowTagger(vars(model.config), model.layout, model.splitter, ForwardNetwork(model), Weights({}))
        expected = on_torch.score_words(*arguments)
    for scores, other in zip(model.score_words(*arguments), expected, strict=True):
        for name in model.layers:
            np.testing.assert_allclose(scores.layers[name], other.layers[name], atol=1e-5)
        assert len(scores.codes) == (len(scores.tags) if model.code_heads else 0)
        assert [dict(r) for r in scores.codes.values()] == [
            pytest.approx(dict(r), abs=1e-5) for r in other.codes.values()
        ]


def test_two_threads_give_what_one_does():
    from threadpoolctl import threadpool_limits

    model, records = codifica.load(), []
    for threads in (1, 2):
        with threadpool_limits(threads, "blas"):
            records.append(model.annotate(TEXTS * 10))
    assert records[0] == records[1]


def without_torch(*arguments):
    ended = subprocess.run([sys.executable, "-c", WITHOUT_TORCH, *arguments], capture_output=True, encoding="utf-8")
    assert ended.returncode == 0, ended.stderr
    return ended


def test_a_saved_compact_model_gives_its_records_without_torch(model, tmp_path):
    codifica.ensemble([model, model]).save_pretrained(tmp_path / "model")
    (tmp_path / "note.txt").write_bytes(TEXTS[0].encode())
    record = json.loads(
        without_torch("annotate", tmp_path / "note.txt", "-m", tmp_path / "model", "-f", "jsonl").stdout
    )
    assert record == codifica.load(tmp_path / "model").annotate(codifica.Document("note", TEXTS[0])).to_dict()


def test_link_serve_and_every_kind_of_output_need_no_torch(root, tmp_path):
    assert "7112" in without_torch("link", "albañil", "-m", "meddoprof").stdout
    assert "serving cantemist@" in without_torch("serve", "--port", "0").stderr
    for name in ("out.xlsx", "out.html", "out.parquet"):
        assert (
            "3 read: 3 counted" in without_torch("annotate", root / "examples/cantemist", "-o", tmp_path / name).stderr
        )


@pytest.mark.parametrize("form", ["bf16", "shards"])
def test_a_compact_checkpoint_that_numpy_cannot_open_still_runs(cli, checkpoint, tmp_path, form):
    model = codifica.load(checkpoint("compact"))
    if form == "bf16":
        model.to(torch.bfloat16).save_pretrained(tmp_path)
    else:
        model.save_pretrained(tmp_path, max_shard_size="20KB")
        assert not (tmp_path / "model.safetensors").exists()
    assert "8720/3" in cli("annotate", "-", "-m", tmp_path, stdin=b"La biopsia muestra melanoma.").out
