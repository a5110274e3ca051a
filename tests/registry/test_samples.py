import pytest

from codifica import Document, Tumour
from codifica.registry.samples import describe_sample


def sample_of(record):
    return describe_sample(record, record.tumours[0])


@pytest.mark.parametrize(
    ("text", "basis", "is_resection"),
    [
        ("PAAF de parótida: carcinoma adenoide quístico.", 5, False),
        ("Tiroides, biopsia por aspiración con aguja fina: carcinoma papilar.", 5, False),
        (
            "Muestra: líquido ascítico.\nDatos clínicos: colectomía.\nDiagnóstico: metástasis de adenocarcinoma.",
            5,
            False,
        ),
        ("Nº biopsia: 4471\nEsputo seriado.\nDiagnóstico: carcinoma escamoso.\nNota: conviene una biopsia.", 5, False),
        ("Datos clínicos: citología con atipia.\nDiagnóstico: Cérvix: carcinoma escamoso infiltrante.", 7, False),
        ("Laboratorio de Biopsias y de Citología\nDiagnóstico: Recto: adenocarcinoma infiltrante.", 7, False),
        ("PAAF previa sospechosa.\nTiroides: carcinoma papilar de 12 mm. Bordes libres. pT1b.", 7, True),
        ("Mama derecha, BAG: carcinoma ductal infiltrante.", 7, False),
        ("Hígado, biopsia: metástasis de adenocarcinoma de colon.", 6, False),
        ("Aspirado de médula ósea, citología: leucemia mieloide aguda.", 7, False),
        ("Pieza de gastrectomía y lavado peritoneal.\nDiagnóstico: adenocarcinoma de antro.", 7, True),
        ("Resección anterior baja.\nDiagnóstico: adenocarcinoma de recto.", 7, True),
        ("Biopsia No. 4471\nDiagnóstico: Riñón: carcinoma de células claras. pT2.", 7, True),
        ("PAAF de hígado. Colectomía por cáncer hace 6 años.\nMetástasis de adenocarcinoma de colon.", 5, False),
        ("Piel de hombro, biopsia escisional: melanoma nodular.", 7, True),
        (
            "Macroscopía:\nA. Cepillado bronquial.\nB. Biopsia bronquial.\n"
            "Diagnóstico:\nA. Bronquio: carcinoma escamoso.\nB. Mucosa sin alteraciones.",
            5,
            False,
        ),
    ],
)
def test_the_basis_is_read_from_the_tumours_specimen(code, text, basis, is_resection):
    sample = sample_of(code(text))
    assert (sample["basis"], sample["resection"]) == (basis, is_resection)


def test_a_column_may_name_the_specimen(code):
    assert sample_of(code("Tiroides: carcinoma papilar.", muestra="PAAF"))["basis"] == 5


@pytest.mark.parametrize(
    ("text", "known_from"),
    [
        ("Lengua, biopsia: recidiva de carcinoma epidermoide.", "recurrence"),
        ("Retroperitoneo, resección: liposarcoma recidivante.", "recurrence"),
        ("Mama, BAG: carcinoma ductal infiltrante.\nComentario: el cuadro corresponde a una recidiva.", "recurrence"),
        ("Datos clínicos: recidiva de carcinoma de recto.\nDiagnóstico: Recto: adenocarcinoma.", "recurrence"),
        ("Pulmón, cuña: metástasis de carcinoma renal.", "metastasis"),
        (
            "Antecedentes: cáncer de mama operado hace 8 años.\nDiagnóstico: Mama: carcinoma ductal infiltrante.",
            "history",
        ),
        ("Datos clínicos: ¿recidiva de carcinoma de recto?\nDiagnóstico: Recto: adenocarcinoma.", None),
        ("Datos clínicos: descartar recidiva de carcinoma de recto.\nDiagnóstico: Recto: adenocarcinoma.", None),
        ("Datos clínicos: recidiva de carcinoma de próstata.\nDiagnóstico: Recto: adenocarcinoma.", None),
        ("Datos clínicos: derrame recidivante.\nDiagnóstico: Pleura: mesotelioma epitelioide.", None),
        ("Estómago, resección: GIST maligno con alto riesgo de recidiva.", None),
        ("Piel de nariz: carcinoma basocelular.\nComentario: la recidiva local es frecuente.", None),
        ("Colon, biopsia: adenocarcinoma, que no parece una recidiva.", None),
        ("Recto, resección tras radioterapia: adenocarcinoma residual.", None),
    ],
)
def test_only_an_affirmed_past_of_this_tumour_counts(code, text, known_from):
    assert sample_of(code(text))["known_from"] == known_from


@pytest.mark.parametrize(
    ("past", "year"),
    [
        ("carcinoma de mama tratado en 2011", 2011),
        ("carcinoma de colon tratado en 2011", None),
        ("carcinoma ductal in situ de mama tratado en 2011", None),
        ("histerectomía en 2011, carcinoma de mama", None),
        ("madre con carcinoma de mama en 2011", None),
    ],
)
def test_the_history_dates_only_the_same_cancer(code, past, year):
    record = code(f"Antecedentes: {past}.\nDiagnóstico: Mama, BAG: carcinoma ductal infiltrante.")
    assert sample_of(record)["earlier_year"] == year


def test_a_past_cancer_of_no_stated_type_is_not_a_lymphoma(code):
    record = code("Antecedentes: cáncer de mama tratado en 2011.\nDiagnóstico: Mama, BAG: linfoma folicular.")
    assert sample_of(record)["earlier_year"] is None


@pytest.mark.parametrize(
    ("text", "document_type", "basis"), [("PAAF de mama.", "report", 5), ("", "report", 7), ("PAAF.", "case", 9)]
)
def test_a_tumour_needs_no_evidence_or_mention(text, document_type, basis):
    record = Document("", text, document_type=document_type, tumours=[Tumour("8500/3", "C50.9", review="added")])
    assert sample_of(record) == {"basis": basis, "resection": False, "known_from": None, "earlier_year": None}
