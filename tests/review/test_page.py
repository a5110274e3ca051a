"""The single file, and the service's page."""

import json
import re
import shutil
import threading
from collections import Counter
from itertools import product

import pytest
from fastapi.staticfiles import StaticFiles

import codifica
from codifica import Document
from codifica.batch.options import PipelineOptions
from codifica.io.exports.rows import phrases
from codifica.registry.checks import check_tables, failed_checks
from codifica.registry.codes import is_reportable
from codifica.registry.site_names import known_sites, site_labels
from codifica.registry.stage import age_in, sex_in
from codifica.review.page import _TEMPLATES, _join_modules
from codifica.server.app import create_app
from codifica.server.guard import Limits
from tests.review.notes import reports, write_records


def records_in(page):
    return json.loads(page.partition('type="application/json">')[2].partition("</script>")[0])["records"]


def test_the_page_holds_no_raw_markup_of_a_note():
    view = codifica.show(reports(), language="en")
    assert "<img" not in view.html and "<img" not in view._repr_html_()
    assert "Download the review" in view.html and "Descargar" in codifica.show(reports()[0].to_dict()).html


@pytest.mark.parametrize("form", ["file", "service", "workstation", "patients"])
def test_the_modules_can_be_joined_into_one_inline_script(form):
    script = _join_modules(form, set())
    assert not re.search(r"^import|</script|<!--", script, re.MULTILINE)
    declared = re.findall(r"^(?:export )?(?:async )?(?:const|let|function|class) (\w+)", script, re.MULTILINE)
    assert "pickCode" in declared and [name for name, count in Counter(declared).items() if count > 1] == []


def test_both_languages_have_the_same_phrases_and_every_site_a_label():
    def shape(phrase):
        return list(phrase) if isinstance(phrase, dict) else isinstance(phrase, list) and len(phrase)

    def shapes(language):
        return {name: shape(phrase) for name, phrase in phrases(language).items() if name != "reasons"}

    assert shapes("es") == shapes("en")
    assert len({site_labels()[site] for site in known_sites()}) == len(known_sites())


def test_a_page_made_from_a_reviewed_file_keeps_its_decisions_and_other_formats_predict(cli, tmp_path):
    done, by_release_one, untouched, _ = reports()
    done.review, by_release_one.mentions[0].review = "done", "accepted"
    source = write_records(tmp_path / "reviewed.jsonl", [done, by_release_one, untouched])
    records = records_in(cli("annotate", source, "-f", "html").out)
    states = [(record["review"], record["model"] == "m@1") for record in records]
    assert states == [("done", True), ("started", True), ("pending", False)]
    assert [record["columns"] for record in records] == [done.columns, by_release_one.columns, untouched.columns]
    assert '"review"' not in cli("annotate", source, "-f", "jsonl").out


@pytest.mark.slow
def test_decisions_outlive_a_page_that_is_written_again_and_warn_until_downloaded(open_tab, page_of):
    tab = open_tab(page_of(reports()))
    assert not tab.warns_on_leaving()
    tab.press("r")
    others = reports()[::-1]
    for report in others:
        report.model = "m@2"
    tab.go(page_of([Document("nueva", "Otra."), *others]))
    assert tab.texts("mark.rejected") == ["melanoma"] and tab.warns_on_leaving()
    kept = tab.run("return JSON.stringify(localStorage)")
    assert "8720/3" in kept and not any(word in kept for word in ("melanoma", "B1", "Mujer"))
    records = tab.records()
    tab.go()
    assert not tab.warns_on_leaving()

    # Another machine has only the file.
    tab.run("localStorage.clear()")
    tab.go(page_of(list(records.values())))
    assert (tab.texts("mark.rejected"), tab.text("#state")) == (["melanoma"], "empezada")


@pytest.mark.slow
def test_the_decisions_that_release_one_left_in_the_browser_are_taken_up(open_tab, page_of, root):
    stored = json.loads((root / "tests/stored/review/browser-1.json").read_bytes())
    tab = open_tab(page_of(stored["records"]))
    tab.run("Object.assign(localStorage, arguments[0])", stored["localStorage"])
    tab.go()
    [record], [expected] = tab.records().values(), stored["downloaded"]
    for field in ("mentions", "rejected"):
        assert [(m["code"], m["review"]) for m in record[field]] == [(m["code"], m["review"]) for m in expected[field]]


@pytest.mark.slow
def test_the_notebook_view_works_in_its_frame(open_tab, tmp_path):
    cell = "<meta charset=utf-8><body style='width:800px'>" + codifica.show(reports())._repr_html_()
    (tmp_path / "cell.html").write_text(cell, encoding="utf-8")
    tab = open_tab((tmp_path / "cell.html").as_uri())
    tab.driver.switch_to.frame(0)
    # By mouse, since Chromium's driver does not always give a sandboxed frame the keyboard with a click.
    tab.click("#recode")
    tab.click("#found-1")
    code = tab.text("#mention-0 .code")
    assert code != "8720/3" and tab.texts("mark.recoded") == ["melanoma"] and tab.warns_on_leaving()
    assert tab.records(lambda: tab.click("#download"))["B1"]["mentions"][0]["code"] == code
    tab.driver.switch_to.default_content()


@pytest.fixture
def unjoined_page(serve, tmp_path):
    """Return the address of a page that imports the modules as they are written, so that a test can import them too."""
    folder = shutil.copytree(_TEMPLATES, tmp_path / "modules")
    page = codifica.show(reports()).html.replace(_join_modules("file", set()), 'import "./file.js";')
    (folder / "index.html").write_text(page.replace("script-src", "script-src 'self'"), encoding="utf-8")
    return serve(StaticFiles(directory=folder, html=True))


@pytest.mark.slow
def test_the_search_ranks_and_the_checks_are_the_packages(open_tab, unjoined_page):
    tab = open_tab(unjoined_page)
    searches = {
        "morphologies": {
            "M-8140/3": "8140/3",
            "81403": "8140/3",
            "TUMORACIÓN BENIGNA": "8000/0",
            "sarcoma de celulas ahusadas": "8801/3",
            "sarcoma celulas ahusdas": "8801/3",
            "basocelular": "8090/3",
            "GIST": "8936/3",
            "Ewing": "9364/3",
            "carcinoma": "8010/3",
            "sarcoma": "8800/3",
            "meningioma": "9530/0",
            "mucinoso": "8480/3",
            "células claras": "8310/3",
            "linfoma difuso": "9680/3",
            "carcinoma infiltrante": "8010/3",
            "adenocarcinoma de colon moderadamente diferenciado": "8140/3",
            "carcinoma medular de mama": "8510/3",
            "liposarcoma bien diferenciado": "8851/3",
            "8140/6": None,
            "8149/77": None,
            "constructor": None,
        },
        "sides": {"i": "left", "D": "right", "izquierdo": "left", "no": "", "x": None},
        "grades": {"i": "1", "II": "2", "moderado": "2", "5": None},
        "sites": {
            "c187": "C18.7",
            "18.7": "C18.7",
            "CSE": "C50.4",
            "riñón": "C64.9",
            "piel espalda": "C44.5",
            "mama izquierda": "C50.9",
            "cuadrante superior externo de mama izquierda": "C50.4",
            "mama cuadrante inferior interno": "C50.3",
            "unión de cuadrantes": "C50.8",
            "antro gástrico": "C16.3",
            "C18.10": None,
        },
    }
    for name, expected in searches.items():
        first = f"{list(expected)}.map((query) => {name}.search(query).results[0]?.code ?? null)"
        codes = tab.evaluate(f'import {{ {name} }} from "./codes.js"', first)
        assert dict(zip(expected, codes, strict=True)) == expected
    stages = {"PT3, pN1A": "pT3N1a", "ypt0 n0(SN) mx": "ypT0N0(sn)MX", "p Tis (dcis) pNO(i-)": "pTis(DCIS)N0(i-)"}
    stages |= {"pT1mi": "pT1mi", "t1cn0": "T1cN0", "pta": "pTa", "pM1": "pM1", "": "", "pT5": None, "N0 T1": None}
    normalised = tab.evaluate('import { normalisedTnm } from "./codes.js"', f"{list(stages)}.map(normalisedTnm)")
    assert dict(zip(stages, normalised, strict=True)) == stages
    tab.press("c")
    assert "codifica terminology" in tab.find("#no-terminology").text

    # One morphology of each family meets one site of each organ, and a few meet every site.
    tables = [check_tables()[name] for name in ("only_at", "never_at", "also_at", "usual_ages")]
    kinds = [family["types"].split()[0][:4] + "/3" for table in tables for family in table.values()]
    types = [
        "8000/0",
        "8010/2",
        "8020/3",
        "8080/2",
        "8140/3",
        "8380/3",
        "8441/3",
        "8851/3",
        "9061/3",
        "9131/0",
        "9470/3",
        "9510/3",
        "9823/3",
    ]
    pairs = [*product(kinds, {site[:3]: site for site in sorted(known_sites())}.values())]
    pairs += product(types, sorted(known_sites()))
    cases = [({"morphology": morphology, "topography": site}, {}) for morphology, site in pairs]
    fields = [{"tnm": tnm} for tnm in ("pTis", "pTa", "pT2N0", "pTisN1", "ypT0N1a")]
    fields += [{"laterality": "left"}, *({"grade": grade} for grade in "1369")]
    columns = [{"Sexo": "VARÓN"}, {"género paciente": "fem."}, {"sexo": "M"}, {"sexo": -1}, {"sexo": "constructor"}]
    columns += [
        {"sexo": "M", "sexo (as read)": "female"},
        {"edad": 999, "EDAD (años)": "7 años"},
        {"edad menarquia": 9},
    ]
    columns += [{"edad menarquia": 9}, *({"Edad": age} for age in (None, 0, 5, 6, 19, "20", "39.0", 40, "18 meses"))]
    for morphology, site in product(types, ("C34.1", "C54.1", "C61.9")):
        tumour = {"morphology": morphology, "topography": site}
        cases += [(tumour | field, {}) for field in fields] + [(tumour, cells) for cells in columns]

    def verdicts(cells, morphology, topography, **fields):
        reasons = failed_checks(morphology, topography, sex=sex_in(cells), age=age_in(cells), **fields)
        return [reasons, is_reportable(morphology, topography)]

    script = """.map(([tumour, columns]) =>
        [failing(editChecks(tumour, sexIn(columns), ageIn(columns))), isReportable(tumour)])"""
    imports = 'import { ageIn, editChecks, failing, isReportable, sexIn } from "./checks.js"'
    assert tab.evaluate(imports, json.dumps(cases) + script) == [verdicts(cells, **tumour) for tumour, cells in cases]


@pytest.mark.slow
def test_the_services_page_codes_a_note_once_and_refuses_in_the_users_language(open_tab, serve, monkeypatch):
    pipeline, release, calls = PipelineOptions().build(), threading.Event(), []
    annotate = pipeline.annotate
    monkeypatch.setattr(pipeline, "annotate", lambda notes: (calls.append(1), release.wait(30), annotate(notes))[2])
    tab = open_tab(serve(create_app(pipeline, Limits("contraseña", 1000, 8), "es")))
    tab.click("#text")
    tab.press("Piel: melanoma.")
    tab.click("#send")
    tab.wait(lambda: tab.text("#failure").startswith("Escriba la clave de acceso"))
    tab.press("otra€{ENTER}")
    tab.wait(lambda: tab.text("#failure").startswith("La clave de acceso no es correcta."))
    tab.press("contraseña{ENTER}{ENTER}")
    assert tab.text("#send") == "Codificando…"
    release.set()
    tab.wait(lambda: tab.texts("mark") == ["melanoma"])
    tab.click("#text")
    tab.press("Piel: melanoma.{TAB}{TAB}{ENTER}")
    assert (len(calls), tab.texts("#list b")) == (1, ["1"])
    linked = open_tab(serve(create_app(pipeline, Limits("secreto", 1000, 8), "es")) + "/?token=secreto")
    linked.go()
    linked.click("#text")
    linked.press("Piel: melanoma.{TAB}{ENTER}")
    linked.wait(lambda: linked.texts("mark") == ["melanoma"])
