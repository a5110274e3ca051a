"""`transformers.pipeline` for any checkpoint: a text in, its record out."""

from typing import Any

from transformers import Pipeline


class CodingPipeline(Pipeline):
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
        return {"document": self.model.annotate(input_tensors["text"])}

    def postprocess(self, model_outputs: Any, **parameters: Any) -> dict[str, Any]:
        return dict(model_outputs["document"].to_dict())
