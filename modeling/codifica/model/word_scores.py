"""What a model makes of each word of one text. Models vote, and teach one another, with these."""

from dataclasses import dataclass, field

import numpy as np

from .ranking import Ranking, add_rankings


@dataclass
class WordScores:
    #: Words by tags, for the mentions.
    tags: np.ndarray
    #: The same for each attribute and each entity type.
    layers: dict[str, np.ndarray] = field(default_factory=dict)
    #: The code heads' shortlist for each word that may be in a mention.
    codes: dict[int, Ranking] = field(default_factory=dict)

    def mean_codes(self, words: range) -> Ranking:
        return add_rankings((self.codes.get(word, []) for word in words), len(words)) if self.codes else []
