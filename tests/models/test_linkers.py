import numpy as np
import pytest
import torch

import codifica
from codifica.compact.term_features import term_features
from codifica.models.seq2seq_linker import source_words
from tests import invented, tiny


@pytest.mark.parametrize("name", ["occupations", "seq2seq", "semantic"])
def test_linkers_give_the_top_codes_of_bare_terms(checkpoint, name):
    model = codifica.load(checkpoint(name))
    bricklayer, nothing, unknown = model.link(["albañil", " ", "xyzzy 42"], top_k=3)
    assert (bricklayer[0].code, bricklayer[0].isco_group) == ("7112.1", "7112")
    assert [code.score for code in bricklayer] == sorted((code.score for code in bricklayer), reverse=True)
    assert nothing == []
    assert len({code.code for code in unknown} & set(model.task.codes)) == 3


def test_the_bundled_kind_of_linker_gives_a_code_that_only_the_terminology_has(checkpoint):
    assert codifica.load(checkpoint("occupations")).link("Panadera")[0].code == "7512.1"


def test_code_heads_link_bare_terms_too(checkpoint):
    assert codifica.load(checkpoint("multihead")).link("melanoma")[0].code == "8720/3"


def test_the_seq2seq_source_is_lower_case_words():
    assert source_words("Médico (de familia), 2.º") == ["médico", "de", "familia", "2", "º"]


def test_separate_search_follows_the_label(checkpoint):
    model = codifica.load(checkpoint("semantic"))
    status, profession = model.link(["albañil", "jubilado"], 2, ["SITUACION_LABORAL", "PROFESION"])
    assert [code.code[:5] == "SCTID" for code in (*status, *profession)] == [True, True, False, False]


@pytest.mark.parametrize("kind", ["seq2seq", "semantic"])
def test_the_papers_linkers_serve_a_tumour_tagger_and_save_with_it(checkpoint, data, tmp_path, kind):
    linker = {"kind": kind, "encoder": data.bert}
    if kind == "seq2seq":
        linker = {"kind": kind, "hidden_size": 32, "training": {"steps": 100, "learning_rate": 0.01}}
    recipe = {"kind": "linker", "task": "cantemist", "linker": linker}
    tagger = codifica.load(checkpoint("compact"))
    tagger.set_linker(codifica.train(recipe, invented.tumour_notes(20), tmp_path / "linker", data.tumour_codes))
    tagger.save_pretrained(tmp_path / "both")
    assert codifica.load(tmp_path / "both").annotate("Diagnóstico: melanoma.").mentions[0].code == "8720/3"


def test_a_linker_of_another_scheme_is_refused(checkpoint):
    with pytest.raises(codifica.CodificaError, match="gives esco codes"):
        codifica.load(checkpoint("compact")).set_linker(codifica.load(checkpoint("seq2seq")))


def test_the_index_is_rebuilt_only_when_the_terminology_or_the_encoder_changes(cli, checkpoint, tmp_path):
    codes, encoder = invented.write_occupation_codes(tmp_path / "codes.tsv"), tiny.write_bert(tmp_path / "e", seed=5)

    def rebuilds():
        options = ["--linker", "semantic", "--sentence-encoder", encoder, "--terminology", codes]
        result = cli("link", "albañil", "-m", checkpoint("occupations"), *options)
        assert "7112.1" in result.out
        return "indexing" in result.err

    assert [rebuilds(), rebuilds()] == [True, False]
    codes.write_bytes(codes.read_bytes() + b"5131\tcamarero\n")
    assert [rebuilds(), rebuilds()] == [True, False]
    tiny.write_bert(tmp_path / "e", seed=6)
    assert rebuilds()


def test_the_ngram_linkers_batch_can_be_split_by_rows_as_data_parallel_does(checkpoint):
    linker = codifica.load(checkpoint("compact")).linker
    terms = [
        term_features(term, vars(linker.config))
        for term in ("linfoma de hodgkin", "tumor", "melanoma", "carcinoma ductal")
    ]
    contexts = [np.arange(count) for count in (3, 0, 5, 1)]
    batch = linker.stack(terms) | {f"context_{name}": rows for name, rows in linker.stack(contexts).items()}
    halves = [linker(**{name: rows.chunk(2)[half] for name, rows in batch.items()})["logits"] for half in (0, 1)]
    assert torch.allclose(torch.cat(halves), linker(**batch)["logits"], atol=1e-5)
