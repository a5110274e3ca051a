"""`transformers.pipeline` for any checkpoint: a text in, its record out."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from transformers import Pipeline as TransformersPipeline


class CodingPipeline(TransformersPipeline):
    # The model carries its own tokenizers.
    _load_tokenizer = False
    _load_processor = False
    _load_image_processor = False
    _load_video_processor = False
    _load_feature_extractor = False

    def _sanitize_parameters(self, **parameters: Any) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        return {}, {}, {}

    def preprocess(self, input_: Any, **parameters: Any) -> dict[str, Any]:
        return {"text": input_}

    def _forward(self, input_tensors: dict[str, Any], **parameters: Any) -> Any:
        return {"documents": self.model.annotate(input_tensors["text"])}

    def postprocess(self, model_outputs: Any, **parameters: Any) -> Any:
        found = model_outputs["documents"]
        return found.to_dict() if hasattr(found, "to_dict") else [document.to_dict() for document in found]

    def get_iterator(self, inputs: Iterable[Any], num_workers: int, batch_size: int, *parameters: Any) -> Iterator[Any]:
        """The model pads its own windows, so a batch is only so many texts."""
        texts = iter(inputs)
        while batch := list(islice(texts, batch_size)):
            yield from self.postprocess(self._forward(self.preprocess(batch)))
