"""A checkpoint's weights as NumPy arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from codifica.core.errors import CodificaError


@dataclass
class Weights:
    arrays: Mapping[str, np.ndarray]
    #: The checkpoint, for errors.
    source: str = ""
    prefix: str = ""

    def under(self, module: str) -> "Weights":
        return replace(self, prefix=f"{self.prefix}{module}.")

    def stored(self, name: str, *shape: int) -> np.ndarray:
        """In the precision that it was saved in, which keeps a large table small."""
        if (array := self.arrays.get(self.prefix + name)) is None:
            raise CodificaError(f"{self.source}: the weight file lacks {self.prefix}{name}")
        if array.shape != shape:
            raise CodificaError(f"{self.source}: the weights do not fit the config")
        return array

    def get(self, name: str, *shape: int) -> np.ndarray:
        return np.asarray(self.stored(name, *shape), np.float32)


class Linear:
    def __init__(self, weights: Weights, inputs: int, outputs: int) -> None:
        self._weight, self._bias = weights.get("weight", outputs, inputs), weights.get("bias", outputs)

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        return vectors @ self._weight.T + self._bias
