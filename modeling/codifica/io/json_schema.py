"""The record as pydantic models, which validate a file of records and describe the service's responses."""

from functools import cache
from types import GenericAlias
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from codifica.core.errors import CodificaError
from codifica.core.record import Document, Evidence, Mention, ScoredCode, Tumour, is_record_part, record_fields

#: The name of each part of the record in the OpenAPI description.
_NAMES = {Document: "Record", Mention: "Span", ScoredCode: "Code", Tumour: "Tumour", Evidence: "Evidence"}


@cache
def record_model(part: Any = Document) -> type[BaseModel]:
    """Return the pydantic model of the record, or of one of its parts."""
    fields: dict[str, Any] = {}
    for field in record_fields(part):
        kind, limits = _accepted_type(field.type), Field(ge=0) if field.name == "start" else ...
        fields[field.name] = (kind, limits) if field.required else (kind | None, field.default)
    return create_model(_NAMES[part], __config__=ConfigDict(strict=True), **fields)


def _accepted_type(kind: Any) -> Any:
    """Return the type of the values that `from_dict` takes for a field of this type."""
    if is_record_part(kind):
        return record_model(kind) | str if kind is ScoredCode else record_model(kind)
    if get_origin(kind) is list:
        return GenericAlias(list, _accepted_type(get_args(kind)[0]))
    if get_origin(kind) is dict and get_args(kind)[1] is not Any:
        return GenericAlias(dict, (str, get_args(kind)[1] | None))
    return kind


def check_record(line: str, place: str) -> None:
    """Refuse a line of JSON that is not a record, naming its first bad field."""
    try:
        record_model().model_validate_json(line)
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}" if first["loc"] else "not a JSON object"
        raise CodificaError(f"{place}: {cause}") from None
