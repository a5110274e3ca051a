"""Invented notes with gold mentions, and the corpora's layouts made from them."""

import csv
import random
from dataclasses import replace

from codifica import Document, Mention
from codifica.io.annotations.brat import distinct_codes, write_brat

TUMOURS = {
    "carcinoma ductal infiltrante": "8500/3",
    "adenocarcinoma": "8140/3",
    "adenocarcinoma bien diferenciado": "8140/31",
    "metástasis": "8000/6",
    "linfoma de Hodgkin": "9650/3",
    "melanoma": "8720/3",
}
OCCUPATIONS = {
    "albañil": ("PROFESION", "7112.1"),
    "médico de familia": ("PROFESION", "2211.1"),
    "enfermera": ("PROFESION", "2221"),
    "en paro": ("SITUACION_LABORAL", "SCTID: 73438004"),
    "jubilado": ("SITUACION_LABORAL", "SCTID: 105493001"),
}
FILLERS = ["Acude por fiebre de 3 días.", "La exploración es normal.", "Se pauta analgesia (1 g/8 h).", "Buen estado."]


def _note(name, sentences, rng):
    """`sentences` holds each mention with the words before and after it."""
    text, mentions, entities = "", [], []
    for before, mention, after in sentences:
        filler = rng.choice(FILLERS)
        if "fiebre" in filler:
            start = len(text) + filler.index("fiebre")
            entities.append(Mention(start, start + 6, "fiebre", "SINTOMA"))
        text += f"{filler} {before}"
        mentions.append(replace(mention, start=len(text), end=len(text) + len(mention.text)))
        text += f"{mention.text}{after}\n"
    return Document(name, text, mentions, distinct_codes(mentions)), entities


def tumour_notes(count, seed=0):
    rng = random.Random(seed)
    frames = [
        ("La biopsia muestra ", "."),
        ("Diagnóstico: ", ", pendiente de comité."),
        ("Se confirma ", " tras la TC."),
    ]
    notes = []
    for number in range(count):
        terms = rng.sample(sorted(TUMOURS), 3)
        mentions = [Mention(0, 0, term, "MORFOLOGIA_NEOPLASIA", TUMOURS[term]) for term in terms]
        sentences = [(before, m, after) for m, (before, after) in zip(mentions, rng.sample(frames, 3), strict=True)]
        notes.append(_note(f"tumor{seed}-{number}", sentences, rng)[0])
    return notes


def occupation_notes(count, seed=0):
    rng = random.Random(seed)
    frames = {"PACIENTE": "El paciente es ", "FAMILIAR": "Su hermano es ", "SANITARIO": "Lo atiende un "}
    notes = []
    for number in range(count):
        pairs = zip(rng.sample(sorted(OCCUPATIONS), 3), rng.sample(sorted(frames), 3), strict=True)
        sentences = [
            (frames[who], Mention(0, 0, term, *OCCUPATIONS[term], attributes={"class": who}), ".")
            for term, who in pairs
        ]
        note, entities = _note(f"oficio{seed}-{number}", sentences, rng)
        notes.append(replace(note, entities=entities))
    return notes


def write_cantemist(root, count=30):
    for seed, split in enumerate(["train-set", "dev-set1", "dev-set2"]):
        write_brat(tumour_notes(count if seed == 0 else 6, seed), root / split / "cantemist-norm")
    (root / "background-set").mkdir()
    for note in tumour_notes(8, seed=9):
        (root / "background-set" / f"{note.id}.txt").write_bytes(note.text.encode())
    return root


def write_meddoprof(root, count=40):
    notes = occupation_notes(count)

    def layer(folder, spans):
        write_brat([Document(note.id, note.text, spans(note)) for note in notes], root / folder)

    layer("task1", lambda note: [Mention(m.start, m.end, m.text, m.label) for m in note.mentions])
    layer("task2", lambda note: [Mention(m.start, m.end, m.text, m.attributes["class"]) for m in note.mentions])
    joined = "PACIENTE-PROFESION"
    layer("meddoprof-complementary-entities", lambda n: [*n.entities, replace(n.mentions[0], label=joined, code=None)])
    with (root / "meddoprof-norm-train.tsv").open("w", encoding="utf-8", newline="") as stream:
        table = csv.writer(stream, delimiter="\t", quoting=csv.QUOTE_ALL)
        table.writerow(["filename", "text", "span", "code"])
        table.writerows([note.id, m.text, f"{m.start} {m.end}", m.code] for note in notes for m in note.mentions)
    return root


def write_tumour_codes(path):
    rows = [f"{code}\t{term.capitalize()}, SAI\t{term}" for term, code in TUMOURS.items()]
    path.write_text("\n".join([*rows, "9140/3\tSarcoma de Kaposi\tS. Kaposi", "8140/6"]) + "\n", encoding="utf-8")
    return path


def write_occupation_codes(path):
    rows = [f"{code}\t{term}\t" for term, (_, code) in OCCUPATIONS.items()]
    rows += [
        "7512.1\tpanadero/panadera\thornero|hornera",
        "011\toficial del ejército\t",
        "11\tdirectivo\t",
        "221\tmédicos\t",
    ]
    path.write_text("\n".join(["code\tlabel\talternative_label", *rows]) + "\n", encoding="utf-8")
    return path
