import threading
from contextlib import ExitStack, contextmanager

import pytest
import uvicorn

import codifica
from codifica.server.guard import listen, listening_url
from tests.review.notes import reports, write_records


@contextmanager
def in_a_thread(app):
    with listen("127.0.0.1", 0) as listener:
        server = uvicorn.Server(uvicorn.Config(app, access_log=False, log_level="warning"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield listening_url("127.0.0.1", listener)
        finally:
            server.should_exit = server.force_exit = True
            thread.join()


@pytest.fixture
def serve():
    """Yield a function that serves an application until the test ends, and returns its address."""
    with ExitStack() as stack:
        yield lambda app: stack.enter_context(in_a_thread(app))


@pytest.fixture
def workstation(cli, monkeypatch, tmp_path):
    """Return a function that builds the application that `codifica review` would run, with its `token`."""

    monkeypatch.delenv("CODIFICA_TOKEN", raising=False)

    def build(*arguments):
        apps = []
        monkeypatch.setattr("codifica.server.guard.run", lambda app, listener: apps.append(app))
        result = cli("review", "--project", tmp_path / "review.sqlite", "--port", 0, *arguments)
        assert result.status == 0, result.err
        apps[0].token = result.err.partition("?token=")[2].strip()
        return apps[0]

    return build


@pytest.fixture
def page_of(tmp_path):
    def write(documents, language="es"):
        (tmp_path / "page.html").write_text(codifica.show(documents, language).html, encoding="utf-8")
        return (tmp_path / "page.html").as_uri()

    return write


@pytest.fixture(params=["file", "workstation"])
def review(request, workstation, serve, page_of, open_tab, tmp_path):
    """Return a function that opens records in a tab. Its `another` opens one more, and `result` returns the records."""

    def start(documents=None):
        documents = documents or reports()
        is_file = request.param == "file"
        if is_file:
            url = page_of(documents)
        else:
            app = workstation(write_records(tmp_path / "in.jsonl", documents))
            url = f"{serve(app)}/?token={app.token}"

        def another(name):
            tab = open_tab(url)
            if is_file:
                tab.click("#coder")
            tab.find("#name").clear()
            tab.find("#name").click()
            tab.press(name + "{ENTER}")
            tab.another, tab.is_file = another, is_file
            tab.result = tab.records if is_file else lambda: tab.records(lambda: tab.press("d", "{TAB}{ENTER}"))
            return tab

        return another("Ana")

    return start
