"""This folder is part of the package, so `AutoModel` gets the package's own classes."""

try:
    from codifica.models.modeling import CodingPipeline, Tagger, TaggerConfig
except ModuleNotFoundError as error:
    raise ImportError("this folder needs codifica; a copy made by save_pretrained does not") from error

__all__ = ["CodingPipeline", "Tagger", "TaggerConfig"]
