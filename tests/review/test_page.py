import json

import pytest

import codifica
from codifica import Document, Mention, ScoredCode
from tests import tiny
from tests.browser import open_page

MARKUP = '</script><img src=x onerror="document.title=1">'
TEXT = f"😀 {MARKUP} linfoma, melanoma y sarcoma."


def mention(word, code, score):
    start = TEXT.index(word)
    alternatives = [ScoredCode("8000/3", 0.1)]
    return Mention(start, start + len(word), word, "MORFOLOGIA_NEOPLASIA", code, score, alternatives=alternatives)


MENTIONS = [mention("linfoma", "9590/3", 0.9), mention("melanoma", "8720/3", 0.3), mention("sarcoma", "8800/3", 0.6)]
NOTE = Document(MARKUP, TEXT, MENTIONS, [ScoredCode(m.code, m.score) for m in MENTIONS], "m@1", columns={"x": MARKUP})


def test_the_page_holds_no_raw_markup_of_a_note():
    view = codifica.show(NOTE, language="en")
    assert "<img" not in view.html and "<img" not in view._repr_html_()
    assert "Download the review" in view.html and "Descargar" in codifica.show(NOTE.to_dict()).html


@pytest.mark.slow
def test_a_review_by_keyboard_survives_a_reload_and_feeds_train_and_evaluate(cli, tmp_path):
    (tmp_path / "page.html").write_text(codifica.show([NOTE, Document("vacía", "Nada.")]).html, encoding="utf-8")
    with open_page((tmp_path / "page.html").as_uri()) as page:
        assert page.text_content("#note") == TEXT
        assert page.locator("mark").all_text_contents() == ["linfoma", "melanoma", "sarcoma"]
        page.click("#codes button >> nth=0")
        assert page.text_content("mark.current") == "linfoma"
        page.keyboard.type("kk")
        assert page.text_content("mark.current") == "melanoma"
        page.keyboard.type("aurc81x\n")
        assert page.is_visible("#bad-code")
        page.fill("#code", "8140/3/h")
        page.keyboard.type("\n1")

        warnings = []
        page.on("dialog", lambda dialog: (warnings.append(dialog.type), dialog.accept()))
        page.reload()
        assert (warnings, page.text_content("#progress")) == (["beforeunload"], "3 de 3 revisadas")
        assert "linfoma" not in page.evaluate("JSON.stringify(localStorage)")
        with page.expect_download() as download:
            page.keyboard.press("d")
        download.value.save_as(reviewed := tmp_path / "reviewed.jsonl")

    record, empty = map(json.loads, reviewed.read_bytes().splitlines())
    assert [(m["text"], m["code"]) for m in record["mentions"]] == [("linfoma", "8000/3"), ("sarcoma", "8140/3/H")]
    assert [m["text"] for m in record["rejected"]] == ["melanoma"]
    assert ([code["code"] for code in record["codes"]], empty["id"]) == (["8000/3", "8140/3/H"], "vacía")
    assert json.loads(cli("evaluate", "--gold", reviewed, "--pred", reviewed, "--json").out)["norm"]["f1"] == 1
    assert codifica.train("compact", reviewed, tmp_path / "model", None, tiny.COMPACT).task.codes == [
        "8000/3",
        "8140/3/H",
    ]


@pytest.mark.slow
def test_the_notebook_view_works_in_its_frame(tmp_path):
    (tmp_path / "cell.html").write_text("<meta charset=utf-8>" + codifica.show(NOTE)._repr_html_(), encoding="utf-8")
    with open_page((tmp_path / "cell.html").as_uri()) as page:
        frame = page.frame_locator("iframe")
        frame.locator("#accept").click()
        assert frame.locator("mark.accepted").text_content() == "melanoma"


@pytest.mark.slow
def test_the_page_follows_the_packages_rules_for_a_reviewed_code(tmp_path):
    mentions = [
        Mention(0, 1, "a", "PROFESION", "7112.1", 0.1, {"class": "PACIENTE"}),
        Mention(2, 3, "b", "PROFESION", "7112.1", 0.2, {"class": "SANITARIO"}),
    ]
    note = Document("a", "a b", mentions, [ScoredCode("7112.1", 0.3, isco_group="7112", affirmed=True)])
    (tmp_path / "page.html").write_text(codifica.show(note).html, encoding="utf-8")
    with open_page((tmp_path / "page.html").as_uri()) as page:
        page.keyboard.type("c310.2\n")
        with page.expect_download() as download:
            page.keyboard.press("d")
        record = json.loads(download.value.path().read_bytes())
    assert record["mentions"][0]["isco_group"] == "0310"
    assert record["codes"] == [
        {"code": "7112.1", "score": 0.3, "isco_group": "7112", "affirmed": False},
        {"code": "310.2", "score": None, "isco_group": "0310", "affirmed": True},
    ]
