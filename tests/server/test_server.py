import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi.testclient import TestClient

import codifica
from codifica.batch.options import PipelineOptions
from codifica.server.app import create_app
from codifica.server.guard import Limits
from tests.browser import open_page

NOTE = "La biopsia muestra un melanoma."


@pytest.fixture(scope="module")
def pipeline():
    return PipelineOptions().build()


def client_of(pipeline, token=None, max_queue=8):
    return TestClient(create_app(pipeline, Limits(token, 1000, max_queue), "en"), base_url="http://127.0.0.1")


def test_one_text_many_texts_health_and_openapi(pipeline):
    client = client_of(pipeline)
    assert client.post("/annotate", json={"text": NOTE}).json() == codifica.load().annotate(NOTE).to_dict()
    many = client.post("/annotate", json={"texts": ["", NOTE]}).json()
    assert [(record["id"], len(record["mentions"])) for record in many] == [("0", 0), ("1", 1)]
    assert client.get("/health").json() == {"status": "ok", "model": codifica.load().identity}
    assert "Record" in client.get("/openapi.json").json()["components"]["schemas"]


@pytest.mark.parametrize(
    ("request_", "status"),
    [
        ({"json": {NOTE: NOTE}}, 422),
        ({"json": {"texts": [[NOTE]]}}, 422),
        ({"content": '{"text": "' + NOTE, "headers": {"content-type": "application/json"}}, 422),
        ({"json": {"text": NOTE * 40}}, 413),
        ({"content": iter([NOTE.encode()] * 40)}, 413),
        ({"json": {"text": NOTE}, "headers": {"host": "elsewhere.test"}}, 403),
    ],
)
def test_a_refusal_never_echoes_the_note(pipeline, request_, status):
    response = client_of(pipeline).post("/annotate", **request_)
    assert response.status_code == status and "melanoma" not in response.text


def test_a_failure_of_the_model_neither_echoes_nor_logs_the_note(pipeline, monkeypatch, capsys, caplog):
    monkeypatch.setattr(pipeline, "annotate", lambda notes: int(notes[0].text))
    response = client_of(pipeline).post("/annotate", json={"text": NOTE})
    assert response.status_code == 500 and "melanoma" not in response.text + capsys.readouterr().err + caplog.text


def test_a_token_is_checked_and_is_needed_beyond_loopback(pipeline, cli, monkeypatch):
    client = client_of(pipeline, token="secreto")
    statuses = [
        client.post("/annotate", json={"text": NOTE}, headers={"authorization": header}).status_code
        for header in ("", "Bearer otro", "Bearer secreto")
    ]
    assert statuses == [401, 401, 200]
    monkeypatch.delenv("CODIFICA_TOKEN", raising=False)
    monkeypatch.setattr("socket.create_server", lambda *arguments, **options: pytest.fail("it listened"))
    assert "needs a token" in cli("serve", "--host", "0.0.0.0").err


def test_a_full_queue_is_refused_at_once_and_health_still_answers(pipeline, monkeypatch):
    entered, release, code = threading.Event(), threading.Event(), pipeline.annotate
    monkeypatch.setattr(pipeline, "annotate", lambda notes: (entered.set(), release.wait(60), code(notes))[2])
    with client_of(pipeline, max_queue=1) as client, ThreadPoolExecutor() as pool:
        first = pool.submit(client.post, "/annotate", json={"text": NOTE})
        entered.wait(60)
        statuses = client.post("/annotate", json={"text": NOTE}).status_code, client.get("/health").status_code
        release.set()
        assert (*statuses, first.result().status_code) == (503, 200, 200)
        assert client.post("/annotate", json={"text": NOTE}).status_code == 200


@pytest.mark.slow
def test_a_note_pasted_into_the_served_page_is_shown_and_not_logged():
    command = [sys.executable, "-m", "codifica", "serve", "--port", "0", "--token", "secreto"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
        try:
            address = next(line for line in server.stdout if line.startswith("serving")).split()[-1]
            with open_page(address) as page:
                page.fill("#text", NOTE)
                page.click("#paste button")
                page.fill("#token", "secreto")
                page.click("#paste button")
                assert page.text_content("mark") == "melanoma"
        finally:
            server.terminate()
        assert "melanoma" not in server.stdout.read()
