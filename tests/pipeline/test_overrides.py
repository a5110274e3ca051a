import pickle
from dataclasses import replace

import pytest

from codifica.batch.options import PipelineOptions
from codifica.core.task import NO_LOCAL_RULES, LocalRules, LocalTerm, LocalTerms
from codifica.pipeline.overrides import Override, apply_overrides
from codifica.pipeline.tags import Span
from codifica.text.wordings import term_wording


def rules_of(*terms):
    return LocalRules(terms=LocalTerms.from_terms(LocalTerm(term_wording(written), *rest) for written, *rest in terms))


def with_terms(*terms, model="cantemist"):
    return PipelineOptions(model, rules=rules_of(*terms), workers=1).build()


def record(pipeline, text):
    return next(pipeline.annotate([text]))


def coded(pipeline, text):
    return [(mention.text, mention.code) for mention in record(pipeline, text).mentions]


@pytest.fixture(scope="module")
def plain():
    return with_terms()


@pytest.fixture(scope="module")
def local():
    return with_terms(
        ("patrón zeta", "8500/3"),
        ("zeta con halo claro", "8520/3"),
        ("Q.R.Z.", "8720/3"),
        ("ZK", "8000/6"),
        ("carcinoma", "8010/3"),
        ("adenocarcinoma acinar", "8141/3"),
        ("tipo melanoma", None),
        ("linfoma", None),
    )


def test_the_stage_is_there_only_with_terms(plain, local):
    names = list(local.stages)
    assert names[4:7] == ["linker", "overrides", "assertion"]
    assert list(plain.stages) == [name for name in names if name != "overrides"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Se ve PATRON   Zeta.", [("PATRON   Zeta", "8500/3")]),
        ("En la biopsia se reconoce un patrón\nzeta en la mama.", [("patrón\nzeta", "8500/3")]),
        ("Se reconoce un pa-\ntrón zeta.", [("pa-\ntrón zeta", "8500/3")]),
        ("- patrón\n- zeta", []),
        ("Se ve un patrón\n\nZeta", []),
        ("Patrón zetas, ZK125 y 5zk.", []),
        ("Patrón zeta con halo claro.", [("zeta con halo claro", "8520/3")]),
        ("- Q.R.Z\n- q.r.z.\n- ZK", [("Q.R.Z", "8720/3"), ("q.r.z", "8720/3"), ("ZK", "8000/6")]),
        ("", []),
    ],
)
def test_wordings_match_whole_words_within_an_item(local, text, expected):
    assert [(m.text, m.code) for m in record(local, text).mentions if m.score == 1] == expected


def test_a_term_reaches_flags_codes_and_tumours(local):
    document = record(local, "Madre con melanoma. Sin ZK.\nDIAGNÓSTICO\nMama izquierda, biopsia: patrón zeta.")
    assert [(m.code, m.score == 1, m.attributes["negated"]) for m in document.mentions] == [
        ("8720/3", False, False),
        ("8000/6", True, True),
        ("8500/3", True, False),
    ]
    assert [(c.code, c.score, c.affirmed) for c in document.codes[:2]] == [("8000/6", 1, False), ("8500/3", 1, True)]
    assert [(t.morphology, t.topography[:3]) for t in document.tumours] == [("8500/3", "C50")]


@pytest.mark.parametrize("wording", ["carcinoma ductal infiltrante", "linfoma de Hodgkin"])
def test_a_longer_mention_that_says_more_stands(plain, local, wording):
    assert coded(local, f"Biopsia: {wording}.") == coded(plain, f"Biopsia: {wording}.") != []
    assert local.link([wording], 3, None) == plain.link([wording], 3, None)


def test_a_longer_mention_does_not_bring_back_the_code_that_a_term_corrects(plain, local):
    wording = "adenocarcinoma acinar bien diferenciado"
    assert coded(plain, f"Biopsia: {wording}.")[0][0] == wording
    assert coded(local, f"Biopsia: {wording}.") == [("adenocarcinoma acinar", "8141/3")]
    assert local.link([wording], 3, None)[0][0].code == "8141/3"


@pytest.mark.parametrize("text", ["DIAGNÓSTICO\nGanglio, biopsia: linfoma.", "Piel: tipo melanoma."])
def test_a_wording_never_to_code_does_not_come_back(plain, local, text):
    assert record(plain, text).tumours
    document = record(local, text)
    assert (document.mentions, document.codes, document.tumours, document.reportable) == ([], [], [], False)


def test_the_registry_does_not_narrow_a_local_code(plain):
    text = "DIAGNÓSTICO\nTiroides, tiroidectomía: carcinoma papilar."
    assert record(plain, text).tumours[0].morphology == "8260/3"
    assert record(with_terms(("carcinoma papilar", "8050/3")), text).tumours[0].morphology == "8050/3"


def test_link_gives_a_terms_code_or_none(local):
    linked = local.link(["Patrón ZETA.", "linfoma", ""], 5, None)
    assert [[(scored.code, scored.score) for scored in codes] for codes in linked] == [[("8500/3", 1)], [], []]


def test_an_occupation_gets_a_label_a_class_and_a_group():
    terms = ("ferralla", "7114"), ("de mesa", "5131", "ACTIVIDAD"), ("enfermera", "3221"), ("tos", "SCTID: 1")
    text = "Varón de 40 años, ferralla. Su mujer es enfermera. Padre con tos. Toma sal de mesa."
    mentions = record(with_terms(*terms, model="meddoprof"), text).mentions
    assert [(m.label, m.isco_group, m.attributes["class"], m.attributes["family"]) for m in mentions] == [
        ("PROFESION", "7114", "PACIENTE", False),
        ("PROFESION", "3221", "FAMILIAR", True),
        ("SITUACION_LABORAL", None, "FAMILIAR", True),
        ("ACTIVIDAD", "5131", "PACIENTE", False),
    ]


def test_overrides_apply_without_any_wording(plain):
    def correct(analyses):
        overrides = [Override(Span(range(4, 5), "X"), "8000/3", {"a": "b"}), Override(Span(range(2, 3), ""), None)]
        apply_overrides(analyses[0], overrides, plain.task.scheme)

    stages = list(plain.stages.items())
    pipeline = replace(plain, stages=dict([*stages[:4], ("corrections", correct), *stages[4:]]))
    mentions = record(pipeline, "Tiene un melanoma, algo y un linfoma.").mentions
    assert [(m.text, m.score == 1, m.attributes.get("a")) for m in mentions] == [
        ("algo", True, "b"),
        ("linfoma", False, None),
    ]


def test_terms_are_part_of_the_identity(plain):
    first, second = ("a", "8000/3"), ("b", None)
    identities = [with_terms(*terms).identity for terms in ([first, second], [second, first], [first])]
    assert identities[0] == identities[1]
    assert not any(identities[0].is_same_model(str(other)) for other in (identities[2], plain.identity))
    assert rules_of() == NO_LOCAL_RULES


def test_rules_are_compared_without_reading_their_terms():
    rules = rules_of(("a", "8000/3"))
    hollow = LocalRules(terms=replace(rules.terms, entries=None))
    assert len({rules, hollow, pickle.loads(pickle.dumps(rules)), LocalRules.from_dict(rules.to_dict())}) == 1
