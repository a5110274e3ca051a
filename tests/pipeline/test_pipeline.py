import copy
import json
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from fastapi.testclient import TestClient

import codifica
from codifica.batch.options import PipelineOptions
from codifica.hub.loading import load_checkpoint
from codifica.pipeline.analysis import WordScores
from codifica.pipeline.codes import link_spans
from codifica.pipeline.pipeline import tag_words
from codifica.pipeline.tags import Span
from codifica.server.app import create_app
from codifica.server.guard import Limits

NOTE = "Sin metástasis. La biopsia muestra un melanoma."


@pytest.mark.parametrize("name", ["compact", "multihead", "ensemble"])
def test_the_command_the_service_and_python_give_one_record(cli, checkpoint, data, tmp_path, monkeypatch, name):
    monkeypatch.setenv("CODIFICA_HOME", str(tmp_path))
    cli("terminology", data.tumour_codes)
    model = codifica.load(checkpoint(name))
    record = model.annotate(codifica.Document("stdin", NOTE)).to_dict()
    assert record["mentions"][-1]["description"] == "Melanoma, SAI"
    assert json.loads(cli("annotate", "-", "-m", checkpoint(name), "-f", "jsonl", stdin=NOTE.encode()).out) == record
    app = create_app(PipelineOptions(str(checkpoint(name))).build(), Limits("t", 1000, 1), "es")
    client = TestClient(app, headers={"authorization": "Bearer t"})
    assert client.post("/annotate", json={"id": "stdin", "text": NOTE}).json() == record

    codes = [code.to_dict() for code in model.link("melanoma")]
    assert codes[0]["description"] == "Melanoma, SAI"
    assert json.loads(cli("link", "melanoma", "-m", checkpoint(name), "--json").out)["codes"] == codes


def test_a_terminology_file_gives_descriptions_and_reaches_an_ensemble(checkpoint, data):
    assert codifica.load(checkpoint("compact")).link("melanoma")[0].description is None
    model = codifica.load(checkpoint("compact"), terminology=data.tumour_codes)
    assert codifica.ensemble([model, model]).link("melanoma")[0].description == "Melanoma, SAI"


def test_a_stage_can_be_left_out_or_swapped():
    class ByNeighbour:
        def rank_codes(self, queries, top_k):
            return [[(query.context.forms[query.span.start - 1], 1.0)] for query in queries]

    pipeline = codifica.load().pipeline()
    stages = {name: stage for name, stage in pipeline.stages.items() if name != "assertion"}
    stages["linker"] = partial(link_spans, scheme=pipeline.task.scheme, linker=ByNeighbour())
    [document] = replace(pipeline, stages=stages).annotate([NOTE])
    assert [(mention.code, mention.attributes) for mention in document.mentions] == [("Sin", {}), ("un", {})]


def test_a_copy_of_a_model_runs_its_own_weights(checkpoint):
    model = codifica.load(checkpoint("compact"))
    assert model.annotate(NOTE).mentions
    twin = copy.deepcopy(model)
    twin.tag_head.bias.data[0] = 100
    assert not twin.annotate(NOTE).mentions and model.annotate(NOTE).mentions


def test_a_linker_is_refused_before_an_output_is_touched(cli, checkpoint, tmp_path):
    result = cli("annotate", "-", "-m", checkpoint("seq2seq"), "-o", tmp_path / "out.jsonl")
    assert "is a linker" in result.err and not any(tmp_path.iterdir())


def test_a_hyphenated_mention_keeps_its_offsets_and_gets_its_code_and_section():
    text = "DIAGNÓSTICO\r\nLa biopsia muestra un adenocar-\r\ncinoma de colon."
    [mention] = codifica.load().annotate(text).mentions
    assert (text[mention.start : mention.end], mention.text) == ("adenocar-\r\ncinoma",) * 2
    assert (mention.code, mention.section) == ("8140/3", "diagnosis")


@pytest.mark.parametrize("name", ["compact", "multihead"])
def test_a_mention_ends_with_its_item_whatever_the_tagger_says(checkpoint, name):
    model = load_checkpoint(checkpoint(name))

    class OneLongMention:
        def score_words(self, texts, coded, top_k):
            tags = [model.tag_set.encode([Span(range(len(w)), model.task.labels[0])], len(w)) for w in texts]
            return [WordScores(np.eye(len(model.tag_set), dtype=np.float32)[row]) for row in tags]

    pipeline = model.pipeline()
    pipeline = replace(pipeline, stages=pipeline.stages | {"tagger": partial(tag_words, tagger=OneLongMention())})
    items, wrapped = pipeline.annotate(["Carcinoma ductal\nMelanoma nodular", "Carcinoma ductal\ninfiltrante"])
    assert items.mentions[0].text == "Carcinoma ductal" and not any("\n" in m.text for m in items.mentions)
    assert [mention.text for mention in wrapped.mentions] == ["Carcinoma ductal\ninfiltrante"]
