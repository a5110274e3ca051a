"""A patient's surnames and given names, from a report's columns."""

import re

from codifica.core.record import Document
from codifica.io.columns import read_cell
from codifica.io.identifiers import NO_VALUE
from codifica.text.labels import fields_named, label_letters
from codifica.text.words import fold, memoized

#: A heading's `label_letters` for one part of a name. Any other heading of a name is that of a whole one.
_PART_HEADINGS = {
    "surnames": "(primer|segundo|segon|er|do|o)?(apellidos?|apell|ape|cognoms?|surnames?)(paterno|materno)?"
    "|famn|(last|family)name",
    "given_names": "(primer|segundo|segon)?(nombres?|nom|name)|firstn|(first|given|fore)names?",
}
_OWNER = "(pac|paciente|pacient)?"
_SECOND = re.compile("2|segundo|segon|materno")


def name_parts(note: Document) -> dict[str, str]:
    """Return `surnames` and `given_names`, or else the whole `name` where nothing shows which words are which."""
    cells: dict[str, list[str]] = {}
    for heading, part in _name_headings(tuple(note.columns)):
        cell = " ".join((read_cell(note, heading) or "").split())
        # A column named "paciente" may hold the patient's number.
        if not NO_VALUE.fullmatch(cell) and not any(map(str.isdigit, cell)):
            cells.setdefault(part, []).append(cell)
    given_names = " ".join(cells.get("given_names", ()))
    if "surnames" in cells:
        return {"surnames": " ".join(cells["surnames"]), "given_names": given_names}
    # With no surnames beside it, "nombre" is the whole name.
    name = cells.get("name", [given_names])[0]
    surnames, comma, given_names = name.partition(",")
    if comma:
        return {"surnames": surnames.strip(), "given_names": given_names.strip()}
    return {"name": name} if name else {}


@memoized
def _name_headings(headings: tuple[str, ...]) -> list[tuple[str, str]]:
    """Return each heading that holds a name, with the part that it holds. A first surname comes before a second."""
    found = []
    for heading in sorted(headings, key=lambda heading: bool(_SECOND.search(fold(heading)))):
        letters = label_letters(heading)
        parts = [part for part, form in _PART_HEADINGS.items() if re.fullmatch(f"{_OWNER}({form}){_OWNER}", letters)]
        if parts or "patient_name" in fields_named(heading):
            found.append((heading, parts[0] if parts else "name"))
    return found
