"""An invented laboratory with its own shorthand, and a registry with its own conventions."""

import csv
import random
from datetime import date, timedelta

#: Each kind of report: its specimen, its diagnosis, and the registry's topography and morphology, if it records it.
KINDS = [
    ("Mama izquierda, biopsia con aguja", "Carcinoma ductal infiltrante", "C50.9", "8500/3"),
    ("Mama derecha, biopsia con aguja", "KLX-2, grado 2", "C50.9", "8520/3"),
    ("Próstata, cilindros", "Adenocarcinoma, Gleason 7 (3+4)", "C61.9", "8550/3"),
    ("Bote Z-14", "Adenocarcinoma", "C34.1", "8140/3"),
    ("Colon sigmoide, biopsia", "Adenocarcinoma", "C18.7", "8140/3"),
    ("Ovario derecho, anexectomía", "Tumor seroso borderline", "C56.9", "8442/1"),
    ("Piel de la nariz", "Carcinoma basocelular", "", ""),
    ("Colon sigmoide, biopsia", "Pólipo hiperplásico", "", ""),
    ("Mama derecha, biopsia con aguja", "QFB", "", ""),
    ("Estómago, antro", "Gastritis crónica", "", ""),
]
_REMARKS = ["Se incluye en su totalidad.", "Varios fragmentos pardos.", "Material fijado en formol.", "Tejido firme."]


def report(specimen, diagnosis, remark=_REMARKS[0]):
    return f"MUESTRA: {specimen}.\nMACROSCOPÍA: {remark}\nDIAGNÓSTICO:\n{diagnosis}."


def rows(count):
    """Return an archive's rows, one day and one patient each. Every report names its patient."""
    chance, made = random.Random(0), []
    for number in range(count):
        specimen, diagnosis, topography, morphology = KINDS[number % len(KINDS)]
        surname = "".join(chance.choices("bcdfglmnprst", k=9))
        made.append(
            {
                "id": f"B{number}",
                "nhc": f"P{number}",
                "fecha": (date(2021, 1, 1) + timedelta(number)).isoformat(),
                "texto": f"Paciente: {surname}\n{report(specimen, diagnosis, chance.choice(_REMARKS))}",
                "registrable": "sí" if morphology else "no",
                "topografía": topography,
                "morfología": morphology,
            }
        )
    return made


def write_csv(path, table, **dialect):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(table[0]), **dialect)
        writer.writeheader()
        writer.writerows(table)
    return path
