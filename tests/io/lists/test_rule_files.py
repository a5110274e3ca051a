import json

import pytest

import codifica

RULES = """\
# Servicio de Anatomía Patológica
[cues]
negation = ["S/E de", "indemne de"]
post_uncertainty = "en discusión"
pseudo = ["compatible con"]

[headings]
diagnosis = ["Parecer del Patólogo"]

[words]
abbreviations = ["Bxx."]
"""
NOTE = "PARECER DEL PATOLOGO\ns/e de metástasis. Melanoma en discusión. "
NOTE += "Compatible con linfoma. No hay en la bxx. 2 sarcoma."


def summary(record):
    return [
        (m.get("section"), *(flag for flag, is_set in m["attributes"].items() if is_set)) for m in record["mentions"]
    ]


@pytest.fixture
def rules(tmp_path):
    (tmp_path / "rules.toml").write_text(RULES, encoding="utf-8")
    return tmp_path / "rules.toml"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_hospitals_cues_headings_and_abbreviations_count(cli, rules, encoding):
    rules.write_bytes(RULES.replace("\n", "\r\n").encode(encoding))
    plain, local = (
        json.loads(cli("annotate", "-", "-f", "jsonl", *options, stdin=NOTE.encode()).out)
        for options in ([], ["--rules", rules])
    )
    assert summary(plain) == [(None,), (None,), (None, "uncertain"), (None,)]
    assert summary(local) == [
        ("diagnosis", "negated"),
        ("diagnosis", "uncertain"),
        ("diagnosis",),
        ("diagnosis", "negated"),
    ]


def test_the_rules_reach_python_workers_and_the_evidence(cli, rules):
    expected = codifica.load(rules=rules).annotate(codifica.Document("stdin", NOTE)).to_dict()
    result = cli("annotate", "-", "-f", "jsonl", "--rules", rules, "--workers", 2, stdin=NOTE.encode())
    assert json.loads(result.out) == expected
    assert (
        "No hay en la bxx. 2 sarcoma." in cli("annotate", "-", "-f", "csv", "--rules", rules, stdin=NOTE.encode()).out
    )


@pytest.mark.parametrize("begun_with", ["this release", "cantemist@e46f627b"])
def test_a_run_does_not_resume_under_other_local_rules(cli, rules, tmp_path, begun_with):
    model = codifica.load().identity if begun_with == "this release" else begun_with
    (tmp_path / "out.jsonl").write_text(json.dumps(codifica.Document("a", "", model=model).to_dict()) + "\n")
    assert (
        "begun with the model" in cli("annotate", "-", "-o", tmp_path / "out.jsonl", "--resume", "--rules", rules).err
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[cues]\nnegation = ["a"]\nnegacion = ["b"]\n', "rules.toml:3: [cues] has no negacion; choose from negation"),
        ("[cues]\n\nnegation = [sin]\n", "rules.toml:3: not TOML"),
        ('[cues]\nnegation = ["sin"\n', "rules.toml:2: not TOML"),
        ('# heading\n[heading]\ndiagnosis = ["a"]\n', "rules.toml:2: heading is not one of the tables"),
        ('negation = ["sin"]\n', "rules.toml:1: negation is not one of the tables"),
        ('[cues]\nfamily = ["a"]\n[headings]\nhistory = [" "]\n', "rules.toml:4: history takes phrases"),
        ("[words]\nabbreviations = [1]\n", "rules.toml:2: abbreviations takes phrases"),
    ],
)
def test_a_bad_file_is_named_by_line(cli, rules, content, message):
    rules.write_text(content, encoding="utf-8")
    result = cli("annotate", "-", "--rules", rules)
    assert result.status == 2 and message in result.err
