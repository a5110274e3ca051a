import pytest

from codifica import Document
from codifica.batch.options import PipelineOptions


@pytest.fixture(scope="package")
def code():
    pipeline = PipelineOptions().build()
    return lambda text, **columns: next(pipeline.annotate([Document("", text, columns=columns)]))
