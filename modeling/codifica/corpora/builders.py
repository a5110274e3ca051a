"""The `datasets` builders: one row a document."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import datasets
import pyarrow as pa

from codifica.core.errors import CodificaError
from codifica.core.record import Document, Mention
from codifica.core.shared_tasks import TASKS
from codifica.corpora.layouts import unpacked
from codifica.corpora.splits import CORPUS_READERS
from codifica.io.arrow import arrow_fields

#: The fields of the record that a gold span has.
_SPAN = ("start", "end", "text", "label", "fragments")


class CorpusBuilder(datasets.GeneratorBasedBuilder):
    """Builds whichever splits `data_dir`, a zip or a folder, holds."""

    corpus: str

    def _info(self) -> datasets.DatasetInfo:
        task = TASKS[self.corpus]
        types = arrow_fields(Mention, dict.fromkeys(task.attributes, str), pa.int32())

        def spans(*names: str) -> pa.DataType:
            return pa.list_(pa.struct({name: types[name] for name in (*_SPAN, *names)}))

        mentions = spans("code", "attributes") if task.attributes else spans("code")
        columns = {"id": pa.string(), "text": pa.string(), "mentions": mentions, "codes": pa.list_(types["code"])}
        columns |= {"entities": spans()} if task.entities else {}
        return datasets.DatasetInfo(features=datasets.Features.from_arrow_schema(pa.schema(columns)))

    def _split_generators(self, dl_manager: Any) -> list[datasets.SplitGenerator]:
        with unpacked(Path(self.config.data_dir)) as root:
            splits = CORPUS_READERS[self.corpus](root)
        if not any(splits.values()):
            raise CodificaError(f"{self.config.data_dir}: holds no split of {self.corpus.upper()}")
        return [
            datasets.SplitGenerator(split, gen_kwargs={"documents": tuple(documents)})
            for split, documents in splits.items()
            if documents
        ]

    def _generate_examples(self, documents: tuple[Document, ...]) -> Iterator[tuple[str, dict[str, Any]]]:
        mention_fields = self.info.features["mentions"].feature
        for document in documents:
            row = {
                "id": document.id,
                "text": document.text,
                "mentions": [{key: getattr(m, key) for key in mention_fields} for m in document.mentions],
                "codes": [code.code for code in document.codes],
                "entities": [{key: getattr(entity, key) for key in _SPAN} for entity in document.entities],
            }
            yield document.id, {column: row[column] for column in self.info.features}


class Cantemist(CorpusBuilder):
    corpus = "cantemist"


class Meddoprof(CorpusBuilder):
    corpus = "meddoprof"


BUILDERS = {builder.corpus: builder for builder in (Cantemist, Meddoprof)}
