"""A shared task's documents as a `Dataset`, with the columns that the builders in dataset_scripts/ describe."""

from collections.abc import Iterable

import datasets
import pyarrow as pa

from codifica.core.record import Document, Mention
from codifica.core.task import Task
from codifica.io.arrow import arrow_fields

#: The fields of the record that a gold span has.
_SPAN = ("start", "end", "text", "label", "fragments")


def document_rows(documents: Iterable[Document], task: Task) -> datasets.Dataset:
    types = arrow_fields(Mention, dict.fromkeys(task.attributes, str), pa.int32())
    mention_fields = (*_SPAN, "code", "attributes") if task.attributes else (*_SPAN, "code")
    mentions, entities = (
        pa.list_(pa.struct({name: types[name] for name in names})) for names in (mention_fields, _SPAN)
    )
    columns = {"id": pa.string(), "text": pa.string(), "mentions": mentions, "codes": pa.list_(types["code"])}
    columns |= {"entities": entities} if task.entities else {}
    rows = [
        {
            "id": document.id,
            "text": document.text,
            "mentions": [{name: getattr(mention, name) for name in mention_fields} for mention in document.mentions],
            "codes": [code.code for code in document.codes],
            "entities": [{name: getattr(entity, name) for name in _SPAN} for entity in document.entities],
        }
        for document in documents
    ]
    return datasets.Dataset(pa.Table.from_pylist(rows, pa.schema(columns)))
