"""Invented records whose codes do not depend on a model."""

from codifica import Document, Mention, ScoredCode, Tumour
from codifica.core.record import Evidence
from codifica.io.tables.jsonl import record_line

MARKUP = '</script><img src=x onerror="document.title=1">'
TEXT = f"😀 {MARKUP}\r\nPiel de espalda: melanoma nodular. Sin linfoma ni sarcoma.\r\nBrazo derecho: queratoacantoma."


def span(text, words):
    return text.index(words), text.index(words) + len(words)


def mention(text, words, code, score, label="MORFOLOGIA_NEOPLASIA", **more):
    return Mention(*span(text, words), words, label, code, score, **more)


def report(id, text, words, morphology, place, topography, score, others=(), **columns):
    coded = [(words, morphology), *others]
    mentions = [mention(text, *pair, score, alternatives=[ScoredCode("8000/3", 0.1)]) for pair in coded]
    codes = [*(ScoredCode(code, score) for _, code in coded), ScoredCode("8000/3", 0.1, suggested=True)]
    evidence = [Evidence("morphology", *span(text, words)), Evidence("topography", *span(text, place))]
    tumours = [Tumour(morphology, topography, score=score, needs_review=False, evidence=evidence)]
    return Document(id, text, mentions, codes, "m@1", columns=columns, reportable=True, tumours=tumours)


def reports():
    """Return four reports, which the page lists as B1, B2, B3 and B4."""
    others = [("linfoma", "9590/3"), ("sarcoma", "8800/3")]
    woman, man = {"nhc": "007", "sexo": "Mujer"}, {"nhc": "008", "sexo": "Hombre", "x": MARKUP}
    return [
        report(
            "B3", "Sigma: adenocarcinoma.", "adenocarcinoma", "8140/3", "Sigma", "C18.7", 0.9, fecha="1/2/20", **woman
        ),
        report("B1", TEXT, "melanoma", "8720/3", "Piel", "C44.5", 0.5, others, fecha="3/4/21", **woman),
        report("B2", "Próstata: carcinoma.", "carcinoma", "8010/3", "Próstata", "C61.9", 0.7, fecha="5/6/22", **man),
        Document("B4", "Sin alteraciones.", model="m@1", columns=man | {"fecha": ""}, reportable=False, tumours=[]),
    ]


def write_records(path, documents):
    path.write_bytes("".join(map(record_line, documents)).encode())
    return path
