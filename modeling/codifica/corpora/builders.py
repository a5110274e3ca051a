"""The `datasets` builders: one row a document."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import datasets

from codifica.corpora.layouts import unpacked
from codifica.corpora.splits import CORPUS_READERS
from codifica.model.document import Document
from codifica.model.errors import CodificaError

_STRING, _OFFSET = datasets.Value("string"), datasets.Value("int32")
_SPAN = {
    "start": _OFFSET,
    "end": _OFFSET,
    "text": _STRING,
    "label": _STRING,
    "fragments": datasets.List(datasets.List(_OFFSET)),
}


class CorpusBuilder(datasets.GeneratorBasedBuilder):
    """Builds whichever splits `data_dir`, a zip or a folder, holds."""

    corpus: str
    mention_features: dict[str, Any] = {**_SPAN, "code": _STRING}
    extra_features: dict[str, Any] = {}

    def _info(self) -> datasets.DatasetInfo:
        columns = {"mentions": datasets.List(self.mention_features), "codes": datasets.List(_STRING)}
        features = datasets.Features({"id": _STRING, "text": _STRING, **columns, **self.extra_features})
        return datasets.DatasetInfo(features=features)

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
        for document in documents:
            row = {
                "id": document.id,
                "text": document.text,
                "mentions": [{key: getattr(m, key) for key in self.mention_features} for m in document.mentions],
                "codes": [code.code for code in document.codes],
                "entities": [{key: getattr(entity, key) for key in _SPAN} for entity in document.entities],
            }
            yield document.id, {column: row[column] for column in self.info.features}


class Cantemist(CorpusBuilder):
    corpus = "cantemist"


class Meddoprof(CorpusBuilder):
    corpus = "meddoprof"
    mention_features = {**CorpusBuilder.mention_features, "attributes": {"class": _STRING}}
    extra_features = {"entities": datasets.List(_SPAN)}


BUILDERS = {builder.corpus: builder for builder in (Cantemist, Meddoprof)}
