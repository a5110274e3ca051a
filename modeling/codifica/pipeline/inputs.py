"""What `annotate` accepts: texts, documents, and the rows or columns of a table."""

from collections.abc import Iterable, Mapping
from typing import Any

from codifica.core.errors import CodificaError
from codifica.core.record import Document, as_document, is_document


def is_one_note(given: Any) -> bool:
    if hasattr(given, "columns") and not is_document(given):
        return False
    if _is_row(given):
        return not isinstance(given.get("text"), Iterable) or isinstance(given["text"], str)
    return isinstance(given, str | bytes) or is_document(given) or not isinstance(given, Iterable)


def notes_of(given: Any) -> Iterable[Any]:
    """Iterating over a DataFrame, or over a dict of columns, would give the names of the columns."""
    if hasattr(given, "columns") and hasattr(given, "to_pylist"):
        return given.to_pylist()
    if hasattr(given, "columns") or _is_row(given):
        _check_has_text(names := list(given.columns if hasattr(given, "columns") else given.keys()))
        return [dict(zip(names, cells, strict=True)) for cells in zip(*(given[name] for name in names), strict=True)]
    # A Dataset may be set to give its rows as tensors or DataFrames.
    return given.with_format(None) if hasattr(given, "with_format") else given


def as_note(given: Any) -> Document:
    """A row lends its `id`, and its plain cells as `columns`."""
    if isinstance(given, str):
        return Document("", given)
    if is_document(given):
        return as_document(given)
    if not _is_row(given):
        raise CodificaError(f"expected a text, a Document or a row, not {type(given).__name__}")
    _check_has_text(list(given.keys()))
    # NumPy's scalars are no JSON.
    row = {str(name): cell.item() if getattr(cell, "ndim", None) == 0 else cell for name, cell in given.items()}
    name, text = str("" if (id := row.pop("id", None)) is None else id), row.pop("text")
    if not isinstance(text, str):
        raise CodificaError(f"the text of row {name!r} is {type(text).__name__}, not a string")
    if "mentions" in row and "model" in row:
        return Document(name, text, columns=dict(row.get("columns") or {}))
    return Document(name, text, columns={key: _plain(cell) for key, cell in row.items() if not _is_nested(cell)})


def _is_row(given: Any) -> bool:
    """A pandas Series is a row if its index has `text`. Else it is a column of texts."""
    return isinstance(given, Mapping) or (hasattr(given, "keys") and not hasattr(given, "columns") and "text" in given)


def _is_nested(cell: Any) -> bool:
    return isinstance(cell, Iterable) and not isinstance(cell, str)


def _plain(cell: Any) -> Any:
    """As JSON has it: a date is a string, and pandas' missing values are null."""
    if cell is None or (str(cell) in ("nan", "NaT", "<NA>") and not isinstance(cell, str)):
        return None
    return cell if isinstance(cell, str | int | float) else str(cell)


def _check_has_text(names: list[Any]) -> None:
    if "text" not in names:
        shown = ", ".join(map(str, names[:8]))
        raise CodificaError(f"no column is named 'text', among {shown}; rename it, or give that column alone")
