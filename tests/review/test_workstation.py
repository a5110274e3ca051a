"""The workstation's own screens and failures, in a browser."""

import openpyxl
import pytest

from tests.browser import running
from tests.review.notes import reports, write_records

pytestmark = pytest.mark.slow


def test_a_decision_outlives_a_killed_server_and_never_reaches_another_project(open_tab, tmp_path):
    records, project = write_records(tmp_path / "in.jsonl", reports()), tmp_path / "review.sqlite"
    with running("review", records, "--project", project, "--port", 0) as server:
        tab = open_tab(server.address)
        tab.press("Ana{ENTER}", "a")
        server.kill()
        server.wait()
        log = server.stdout.read()
    tab.press("r", "aaa")
    assert "no responde" in tab.text("#notice") and tab.warns_on_leaving()
    with running("review", records, "--project", tmp_path / "other.sqlite", "--port", server.port) as other:
        tab.wait(lambda: tab.texts("#sign-in[open]"))
        tab.press(other.address + "{ENTER}")
        tab.wait(lambda: "otro proyecto" in tab.text("#notice"))
    with running("review", "--project", project, "--port", server.port) as restarted:
        tab.wait(lambda: tab.texts("#sign-in[open]"))
        open_tab(restarted.address)
        tab.wait(lambda: tab.text("#saving") == "Todo guardado")
        assert not tab.warns_on_leaving()
        tab.go()
        assert (tab.texts("mark.accepted"), tab.texts("mark.rejected")) == (["melanoma"], ["linfoma"])
    assert "melanoma" not in log


def test_an_edit_that_is_begun_as_the_server_stops_is_saved_and_no_other_can_be(open_tab, tmp_path):
    arguments = "review", write_records(tmp_path / "in.jsonl", reports()), "--project", tmp_path / "review.sqlite"
    with running(*arguments, "--port", 0) as server:
        tab = open_tab(server.address)
        tab.press("Ana{ENTER}")
    tab.click("#tnm-0")
    tab.press("pT1")
    tab.click("#laterality-0")
    tab.wait(lambda: tab.texts("aside[inert]"))
    tab.press("izquierda{ENTER}")
    with running(*arguments, "--port", server.port, "--token", server.address.partition("=")[2]):
        tab.wait(lambda: not tab.warns_on_leaving())
        tab.go()
        assert (tab.find("#tnm-0").get_attribute("value"), tab.text("#laterality-0")) == ("pT1", "Izquierda")


def test_the_link_opens_the_project_and_its_token_serves_every_tab_of_that_port(open_tab, workstation, serve, tmp_path):
    apps = [workstation(write_records(tmp_path / "in.jsonl", reports())) for _ in range(2)]
    addresses = [serve(app) for app in apps]
    tabs = [open_tab(f"{address}/?token={app.token}") for address, app in zip(addresses, apps, strict=True)]
    for tab, address in zip(tabs, addresses, strict=True):
        tab.click("#name")
        tab.press("Ana{ENTER}")
        tab.go()
        assert (tab.driver.current_url, tab.text("#note-id")) == (f"{address}/", "B1")
    second = open_tab(addresses[0])
    second.press("{ENTER}")
    assert second.text("#note-id") == "B2"
    # The link of an earlier run does not lock the open tabs out.
    open_tab(f"{addresses[0]}/?token=old")
    second.press("t")
    assert second.text("#progress") == "1 de 4 notas terminadas"


def test_with_a_token_two_coders_share_the_list_and_export(open_tab, workstation, serve, tmp_path):
    address = serve(workstation(write_records(tmp_path / "in.jsonl", reports()), "--token", "secreto"))
    ana = open_tab(address)
    ana.press("Ana{TAB}otra{ENTER}")
    ana.wait(lambda: ana.text("#wrong-token").startswith("La clave de acceso no es correcta."))
    ana.press("secreto{ENTER}")
    luis = open_tab(address)
    luis.click("#name")
    luis.press("{CONTROL+a}Luis{ENTER}")
    assert (ana.text("#note-id"), luis.text("#note-id")) == ("B1", "B2")

    ana.press("t")
    assert ana.text("#note-id") == "B3"
    ana.press("p")
    assert "Luis" in ana.find("#others").text

    ana.press("d")
    ana.click("#done-only")
    book = openpyxl.load_workbook(ana.download(lambda: ana.click("#export-view [value=xlsx]")))
    [row] = (dict(zip(next(book.active.values), cells, strict=True)) for cells in list(book.active.values)[1:])
    assert (row["id"], row["morphology"], row["review"], row["reviewer"]) == ("B1", "8720/3", "done", "Ana")
