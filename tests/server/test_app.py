import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi.testclient import TestClient

import codifica
from codifica.batch.options import PipelineOptions
from codifica.server.app import create_app
from codifica.server.guard import Limits

NOTE = "La biopsia muestra un melanoma."


@pytest.fixture(scope="module")
def pipeline():
    return PipelineOptions().build()


def make_client(pipeline, token="secreto", max_queue=8):
    app = create_app(pipeline, Limits(token, 1000, max_queue), "en")
    return TestClient(app, headers={"authorization": f"Bearer {token}"})


def test_one_text_many_texts_health_and_openapi(pipeline):
    client = make_client(pipeline)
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
        ({"json": {"text": NOTE}, "headers": {"authorization": "Bearer otro"}}, 401),
    ],
)
def test_a_refusal_never_echoes_the_note(pipeline, request_, status):
    response = make_client(pipeline).post("/annotate", **request_)
    assert response.status_code == status and "melanoma" not in response.text


def test_a_failure_of_the_model_neither_echoes_nor_logs_the_note(pipeline, monkeypatch, capsys, caplog):
    monkeypatch.setattr(pipeline, "annotate", lambda notes: int(next(notes).text))
    response = make_client(pipeline).post("/annotate", json={"text": NOTE})
    assert response.status_code == 500 and "melanoma" not in response.text + capsys.readouterr().err + caplog.text


@pytest.mark.parametrize(
    ("variable", "flags", "chosen"),
    [(None, [], None), ("", [], None), ("secreto\n", [], "secreto"), ("otro", ["--token", "secreto"], "secreto")],
)
def test_the_token_is_the_users_or_else_is_made_and_put_in_the_link(cli, monkeypatch, variable, flags, chosen):
    apps = []
    monkeypatch.setattr("codifica.server.guard.run", lambda app, listener: apps.append(app))
    monkeypatch.delenv("CODIFICA_TOKEN", raising=False)
    if variable is not None:
        monkeypatch.setenv("CODIFICA_TOKEN", variable)
    log = cli("serve", "--port", 0, *flags).err
    token = chosen or log.partition("/?token=")[2].strip()
    *refused, accepted = (
        TestClient(apps[0]).post("/annotate", json={"text": NOTE}, headers={"authorization": header})
        for header in ("", "Bearer ", "Bearer otro", token, f"Bearer {token}")
    )
    assert ({answer.status_code for answer in refused}, accepted.status_code) == ({401}, 200)
    assert "Authorization: Bearer TOKEN" in refused[0].json()["detail"] and "secreto" not in log


def test_an_empty_token_opens_nothing(pipeline, cli):
    assert make_client(pipeline, token="").post("/annotate", json={"text": NOTE}).status_code == 401
    assert "the token is empty" in cli("serve", "--port", 0, "--token", " ").err


def test_a_full_queue_is_refused_at_once_and_health_still_answers(pipeline, monkeypatch):
    entered, release, code = threading.Event(), threading.Event(), pipeline.annotate
    monkeypatch.setattr(pipeline, "annotate", lambda notes: (entered.set(), release.wait(60), code(notes))[2])
    with make_client(pipeline, max_queue=1) as client, ThreadPoolExecutor() as pool:
        first = pool.submit(client.post, "/annotate", json={"text": NOTE})
        entered.wait(60)
        statuses = client.post("/annotate", json={"text": NOTE}).status_code, client.get("/health").status_code
        release.set()
        assert (*statuses, first.result().status_code) == (503, 200, 200)
        assert client.post("/annotate", json={"text": NOTE}).status_code == 200


@pytest.mark.parametrize(
    ("content", "kind", "cause"),
    [
        (b'{"text": "melanoma', "json", "not valid JSON at character 9"),
        ('{"text": "melanoma ñ"}'.encode("cp1252"), "json", "not in UTF-8"),
        (b'{"text": "melanoma"}', "octet-stream", "the Content-Type is not"),
        (b'["melanoma"]', "json", "not a JSON object"),
        (b'{"melanoma": 1}', "json", 'either "text" or "texts"'),
        (b'{"text": "", "melanoma": 1}', "json", 'a field other than "text" and "id"'),
        (b'{"texts": ["melanoma", 7]}', "json", "texts.1: input should be a valid string"),
        (b'{"text": "melanoma", "id": 7}', "json", "id: input should be a valid string"),
    ],
)
def test_a_bad_body_is_told_what_is_wrong(pipeline, content, kind, cause):
    response = make_client(pipeline).post("/annotate", content=content, headers={"content-type": f"application/{kind}"})
    assert response.status_code in (400, 422) and cause in response.json()["detail"] and "melanoma" not in response.text


def test_a_new_route_is_guarded_by_default(pipeline):
    client = TestClient(make_client(pipeline).app)
    client.app.get("/notes")(lambda: NOTE)
    assert [client.get(path).status_code for path in ("/notes", "/none", "/", "/health")] == [401, 401, 200, 200]
    assert client.get("/notes", headers={"authorization": "Bearer secreto"}).json() == NOTE


async def post(app, *messages):
    """Send these messages as a client that then waits, and return the status."""
    sent, queue = [], asyncio.Queue()
    for message in messages:
        queue.put_nowait(message)
    headers = [(b"authorization", b"Bearer secreto"), (b"content-type", b"application/json")]
    scope = {"type": "http", "method": "POST", "path": "/annotate", "query_string": b"", "headers": headers}
    await app(scope, queue.get, lambda message: asyncio.sleep(0, sent.append(message)))
    return sent[0]["status"]


def body(text, more=False):
    return {"type": "http.request", "body": json.dumps({"text": text}).encode(), "more_body": more}


def test_stalled_uploads_hold_no_place_in_the_queue_and_time_out(pipeline):
    async def clients():
        app = create_app(pipeline, Limits("secreto", 1000, 1, upload_seconds=0.2), "en")
        return await asyncio.gather(*(post(app, body(NOTE, more=True)) for _ in range(5)), post(app, body(NOTE)))

    assert asyncio.run(clients()) == [408] * 5 + [200]


def test_a_request_whose_client_has_gone_is_not_coded(pipeline, monkeypatch):
    coded, release, code = [], threading.Event(), pipeline.annotate
    monkeypatch.setattr(pipeline, "annotate", lambda notes: (release.wait(60), coded.append(1), code(notes))[2])

    async def clients():
        app = create_app(pipeline, Limits("secreto", 1000, 8), "en")
        first = asyncio.create_task(post(app, body(NOTE)))
        await asyncio.create_task(post(app, body(NOTE), {"type": "http.disconnect"}))
        await asyncio.sleep(0)
        release.set()
        return await first, await post(app, body(NOTE))

    assert (asyncio.run(clients()), len(coded)) == ((200, 200), 2)
