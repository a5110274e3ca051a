"""What the heading of a table's column says of it."""

import re
from collections.abc import Sequence

from codifica.io.reading import Reading
from codifica.text.words import fold

PLAIN_TEXT_WORDS = {"text", "texto"}
#: A whole note, or a section of a report.
TEXT_WORDS = PLAIN_TEXT_WORDS | {"nota", "notas", "note", "notes", "informe", "report", "contenido", "content", "body"}
TEXT_WORDS |= {"diagnostico", "diagnosticos", "diagnosis", "dx", "descripcion", "observaciones", "evolucion"}
TEXT_WORDS |= {
    "comentario",
    "comentarios",
    "comment",
    "comments",
    "conclusion",
    "conclusiones",
    "hallazgo",
    "hallazgos",
}
TEXT_WORDS |= {"macro", "macroscopia", "macroscopica", "micro", "microscopia", "microscopica", "adenda", "addendum"}
TEXT_WORDS |= {"inmunohistoquimica", "ihq", "adendas"}
ID_WORDS = {"id", "identificador", "identifier", "nhc", "filename"}
OTHER_WORDS = ID_WORDS | {"fecha", "date", "tipo", "type", "num", "numero", "n", "no", "cod", "codigo", "code", "sin"}
_KNOWN_WORDS = TEXT_WORDS | (OTHER_WORDS - {"sin", "no", "n"}) | {"caso", "paciente", "servicio", "edad", "sexo"}
_LONGEST_HEADING = 8


def heading_words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name[:200])))


def is_heading(cell: str) -> bool:
    count = len(cell[:200].replace("_", " ").split())
    return len(cell) < 200 and count <= _LONGEST_HEADING and not (count > 3 and cell.rstrip().endswith("."))


def names_text(name: str, reading: Reading) -> bool:
    words = heading_words(name)
    if reading.text_columns:
        return words in map(heading_words, reading.text_columns)
    letters = [word for word in words if not word.isdigit()]
    is_short = len(letters) <= 3 and not re.search(r": +\w", name)
    return is_short and not TEXT_WORDS.isdisjoint(words) and OTHER_WORDS.isdisjoint(words)


def is_surely_header(cells: Sequence[str], reading: Reading) -> bool:
    """Whether some cell is a usual heading and nothing more. Only such a row may be quoted in a message."""
    given = [heading_words(name) for name in (*reading.text_columns, *filter(None, [reading.id_column]))]
    words = [heading_words(cell) for cell in cells]
    return all(map(is_heading, cells)) and any(its and (its in given or _KNOWN_WORDS.issuperset(its)) for its in words)


def digits_masked(cell: str) -> str:
    """What the ids of one column have in common."""
    return re.sub(r"\d+", "9", cell.strip())
