"""The papers' models are files that stand alone, and answer as they do inside the package."""

import ast
import sys

import pytest
import torch
from transformers import AutoModel

import codifica
from codifica.hub.loading import load_general
from codifica.models import modeling_cantemist, modeling_meddoprof
from tests import invented
from tests.stored_answers import holds

FILES = {"multihead": modeling_cantemist, "two-experts": modeling_cantemist, "joint": modeling_meddoprof}
TEXTS = [
    *(note.text for note in (*invented.tumour_notes(4, seed=9), *invented.occupation_notes(4, seed=9))),
    "\ufeffDiagnóstico\r\nMelanoma y linfoma de Hodgkin\r\n\r\nMelanoma\r\n- médico de familia",
    "",
]
LIBRARIES = {"torch", "transformers", "numpy", "huggingface_hub"}


def source(module):
    with open(module.__file__, "rb") as stream:
        return stream.read()


def essentials(document):
    """Return what a record has with or without the package."""
    record = document.to_dict()
    kept = ("start", "end", "text", "label", "code", "score", "isco_group")
    return {
        "mentions": [
            {name: mention.get(name) for name in kept} | {"class": mention["attributes"].get("class")}
            for mention in record["mentions"]
        ],
        "entities": [(entity["start"], entity["end"], entity["label"]) for entity in record.get("entities", ())],
        "codes": sorted(code["code"] for code in record["codes"]),
    }


@pytest.mark.parametrize("name", FILES)
def test_a_checkpoints_code_is_the_source_file_and_imports_only_transformers_and_what_that_needs(checkpoint, name):
    [shipped] = checkpoint(name).glob("*.py")
    assert shipped.read_bytes() == source(FILES[name]) and len(shipped.read_bytes().splitlines()) <= 1200
    nodes = [
        node for node in ast.walk(ast.parse(shipped.read_bytes())) if isinstance(node, ast.Import | ast.ImportFrom)
    ]
    imported = {(getattr(node, "module", None) or node.names[0].name).partition(".")[0] for node in nodes}
    assert imported - sys.stdlib_module_names == LIBRARIES and imported.isdisjoint({"pickle", "subprocess"})
    assert type(codifica.load(checkpoint(name))).forward.__module__ == FILES[name].__name__


def test_what_the_two_files_repeat_is_the_same():
    first, second = (
        {ast.unparse(node.targets[0]) if isinstance(node, ast.Assign) else node.name: ast.dump(node) for node in nodes}
        for module in (modeling_cantemist, modeling_meddoprof)
        for nodes in [[n for n in ast.parse(source(module)).body if hasattr(n, "name") or isinstance(n, ast.Assign)]]
    )
    assert second.keys() - first.keys() == {
        "JointConfig",
        "JointOutput",
        "JointModel",
        "CodeTree",
        "code_path",
        "isco_group",
    }
    assert [name for name in first.keys() & second.keys() if first[name] != second[name]] == []


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *((name, {}) for name in ("multihead", "two-experts", "joint", "roberta", "sentencepiece")),
        ("multihead", {"constrained": True, "valid_codes_only": True, "whole_labels": False, "padded": False}),
        ("joint", {"constrained": True, "batch_size": 2}),
    ],
)
def test_the_file_alone_the_package_and_the_general_tagger_answer_alike(
    checkpoint, monkeypatch, capsys, name, settings
):
    hosted, general = codifica.load(checkpoint(name)), load_general(checkpoint(name))
    alone = AutoModel.from_pretrained(checkpoint(name), trust_remote_code=True)
    for model in (hosted, general, alone):
        model.config.update(settings)
    expected, links = [*map(essentials, general.annotate(TEXTS))], general.link("melanoma albañil", 3)
    assert sum(len(record["mentions"]) for record in expected) > 8 and hosted.identity == general.identity
    assert holds([*map(essentials, hosted.annotate(TEXTS))], expected)

    monkeypatch.setitem(sys.modules, "codifica", None)
    sys.modules[type(alone).__module__].say_once.cache_clear()
    assert holds([essentials(alone.annotate(text)) for text in TEXTS], expected)
    assert capsys.readouterr().err.count("codifica is not installed") == 1
    assert holds([vars(code) for code in alone.link("melanoma albañil", 3)], [{"code": code.code} for code in links])


@pytest.mark.parametrize("name", ["multihead", "two-experts", "joint"])
def test_the_general_tagger_has_the_same_loss_and_token_logits(checkpoint, name):
    model, general = codifica.load(checkpoint(name)), load_general(checkpoint(name))
    notes = (invented.occupation_notes if name == "joint" else invented.tumour_notes)(2)
    windows, tokens = (
        codifica.WindowCollator()([*codifica.WindowDataset(model, notes)]),
        model.tokenizer(TEXTS, padding=True, return_tensors="pt"),
    )
    torch.testing.assert_close(model(**windows).loss, general(**windows).loss)
    torch.testing.assert_close(model(**tokens).logits.exp(), general(**tokens).logits.exp())


def test_without_the_package_rows_keep_their_columns_and_no_flag_is_made_up(checkpoint, monkeypatch):
    model = AutoModel.from_pretrained(checkpoint("multihead"), trust_remote_code=True)
    monkeypatch.setitem(sys.modules, "codifica", None)
    [document] = model.annotate({"id": [7], "text": ["Sin datos de melanoma."], "planta": ["3B"]})
    assert (document.id, document.columns, document.mentions[0].attributes) == ("7", {"planta": "3B"}, {})
    assert next(model.annotate(iter([document]))) == document
    with pytest.raises(ValueError, match="set_linker needs the codifica package"):
        model.set_linker(None)


def test_with_a_linker_a_papers_model_is_saved_whole(checkpoint, tmp_path):
    model = codifica.load(checkpoint("multihead"))
    from_heads = model.link("melanoma")
    model.set_linker(codifica.load(checkpoint("ngram")))
    model.save_pretrained(tmp_path)
    for loaded in (codifica.load(tmp_path), AutoModel.from_pretrained(tmp_path, trust_remote_code=True)):
        assert loaded.identity == model.identity and loaded.link("melanoma")[0].score == model.link("melanoma")[0].score
    assert model.link("melanoma") != from_heads
    model.set_linker(None)
    assert model.link("melanoma") == from_heads
