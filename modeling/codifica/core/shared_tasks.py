"""The two shared tasks, as data. Their code lists come from a terminology file and the training mentions."""

from codifica.core.schemes import SCHEMES
from codifica.core.task import Task

TASKS = {
    "cantemist": Task("cantemist", ["MORFOLOGIA_NEOPLASIA"], SCHEMES["icdo"]),
    "meddoprof": Task(
        "meddoprof",
        ["ACTIVIDAD", "PROFESION", "SITUACION_LABORAL"],
        SCHEMES["esco"],
        attributes={"class": ["FAMILIAR", "OTROS", "PACIENTE", "SANITARIO"]},
        entities=["ENFERMEDAD", "FARMACO", "NEG", "NSCO", "ORG_VIVO", "PROCEDIMIENTO", "SINTOMA", "UNC", "USCO"],
    ),
}
