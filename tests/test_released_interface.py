"""What release 1.0 offered. A later release may add to these tables, and never takes from them."""

import inspect
import json

import pytest
import typer
from fastapi.testclient import TestClient

import codifica
from codifica.batch.options import PipelineOptions
from codifica.cli.app import app
from codifica.server.app import create_app
from codifica.server.guard import Limits
from codifica.training.recipe_files import built_in_recipes

#: Arguments in order. Those after `*` are given by name, and `=` marks one with a default.
CALLS = {
    "load": "model=",
    "ensemble": "models name=",
    "accelerate": "model * int8= scout=",
    "show": "documents language=",
    "train": "recipe data out terminology= overrides= * unlabelled= push_to= private=",
    "new_tagger": "recipe data terminology= overrides=",
    "Document": "id text mentions= codes= model= entities= columns= rejected=",
    "Mention": "start end text label code= score= attributes= fragments= description= isco_group= alternatives= "
    "needs_review= review=",
    "ScoredCode": "code score= description= isco_group= affirmed= suggested=",
    **{f"{part}.from_dict": "record" for part in ("Document", "Mention", "ScoredCode")},
    **{f"{part}.to_dict": "self" for part in ("Document", "Mention", "ScoredCode")},
    "Tagger": "config",
    "Ensemble": "config",
    "Tagger.annotate": "self texts",
    "Tagger.link": "self terms top_k= labels=",
    "Tagger.set_linker": "self linker",
    "Tagger.save_pretrained": "self save_directory",
    "Tagger.push_to_hub": "self repo_id * private= token=",
    "Tagger.forward": "self input_ids attention_mask word_positions labels= layer_targets= code_targets= soft_tags=",
    "WindowDataset": "model rows",
    "WindowCollator": "",
    "SpanF1": "model",
    "PushCheckpoints": "repo_id private=",
}
MODEL = "--model=cantemist -m=cantemist --terminology"
LINKER = "--linker --sentence-encoder=sentence-transformers/LaBSE"
RUNNING = "--language=es --min-score --device=auto --int8 --scout"
#: With their defaults, where they have one.
FLAGS = {
    "annotate": f"inputs {MODEL} {LINKER} {RUNNING} --format -f --output -o --text-column --id-column --rows=mentions "
    "--resume --overwrite --max-characters=2000000 --workers --ray --ray-address",
    "link": f"terms {MODEL} {LINKER} --label --top-k=5 -k=5 --json",
    "serve": f"{MODEL} {RUNNING} --host=127.0.0.1 --port=8000 --token --max-bytes=2000000 --max-queue=64",
    "terminology": "files",
    "prepare": "corpus --source --out",
    "train": "recipe --data --out --terminology --unlabelled --set --push --public",
    "ensemble": "models --out",
    "evaluate": "--gold --pred --task=custom --terminology --split --errors --train --json",
    "push": "model repo_id --public --revision",
}
CONFIG_KEYS = """format_version name task tags constrained ranking span_floor suggest calibration encoder folded window
    context batch_size dropout crf code_heads valid_codes_only linker"""
RECIPES = {
    "cantemist": "deep dictionary distilbert distilled finetune multihead paper paper-small release two-experts",
    "meddoprof": "dictionary finetune joint joint-small release semantic semantic-separate seq2seq seq2seq-paper",
}


@pytest.mark.parametrize("name", CALLS)
def test_a_released_call_still_binds(name):
    target = codifica
    for attribute in name.split("."):
        target = getattr(target, attribute)
    signature = inspect.signature(target)
    positional, _, named = (part.split() for part in CALLS[name].partition("*"))
    assert list(signature.parameters)[: len(positional)] == [argument.rstrip("=") for argument in positional]
    signature.bind(*positional, **{argument.rstrip("="): None for argument in named})
    signature.bind(**{argument: None for argument in positional if not argument.endswith("=")})
    assert {argument.rstrip("=") for argument in named} <= set(signature.parameters)


def test_the_released_names_keys_and_recipes_remain():
    assert {name.partition(".")[0] for name in CALLS} | {"CodificaError", "TaggerConfig"} <= set(codifica.__all__)
    assert issubclass(codifica.CodificaError, ValueError)
    assert set(CONFIG_KEYS.split()) <= set(codifica.TaggerConfig().to_dict())
    recipes = {f"{task}-{ending}" for task, endings in RECIPES.items() for ending in endings.split()}
    assert {"compact", *RECIPES, *recipes} <= set(built_in_recipes())


@pytest.mark.parametrize("command", FLAGS)
def test_a_command_keeps_its_flags_and_their_defaults(command):
    parameters = typer.main.get_command(app).commands[command].params
    assert set(FLAGS[command].split()) <= {f"{o}={p.default}" if p.default else o for p in parameters for o in p.opts}


@pytest.mark.parametrize("form", ["table", "jsonl", "csv", "xlsx", "parquet", "html", "brat", "submission"])
def test_every_released_format_is_written(cli, tmp_path, form):
    assert cli("annotate", "-", "-f", form, "-o", tmp_path / "out", stdin=b"Sin datos de linfoma.").status == 0
    assert (tmp_path / "out").exists()


def test_the_service_keeps_its_routes_and_schemas():
    client = TestClient(create_app(PipelineOptions().build(), Limits(None, 1000, 1), "es"), base_url="http://127.0.0.1")
    assert [client.get(route).status_code for route in ("/", "/health", "/openapi.json")] == [200] * 3
    for body in ({"text": "", "id": "a"}, {"texts": [""]}):
        assert client.post("/annotate", json=body).status_code == 200
    schemas = json.loads(client.get("/openapi.json").content)["components"]["schemas"]
    assert {"Record", "Span", "Code", "OneText", "ManyTexts"} <= set(schemas)
