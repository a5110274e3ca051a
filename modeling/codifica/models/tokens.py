"""Adapters around a tagger's `forward`: for a tokenizer's batches, and for the pipeline's windows."""

from copy import copy
from typing import Any, NamedTuple

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor
from transformers import PreTrainedTokenizerFast

from codifica.models.base import BaseTagger
from codifica.models.configuration import TaggerConfig
from codifica.models.tensors import half_on_gpu, to_numpy
from codifica.pipeline.tags import OUTSIDE, TagSet
from codifica.text.subwords import Subwords, SubwordSplitter, for_raw_text, tokenizer_settings
from codifica.text.windows import NO_WORD, Batch, Window, cut_sentences, cut_windows

# MERGED Between a tokenizer's batch of whole texts, with a label for each token, and a tagger's windows of words.

#: Added to the logit of a tag that a token cannot have. It is finite, so that any labels give a finite loss.
_UNLIKELY = -20.0


def raw_text_tokenizer(of_words: Tokenizer, folded: bool) -> PreTrainedTokenizerFast:
    """Return what `AutoTokenizer` gives for a saved tagger."""
    return PreTrainedTokenizerFast(tokenizer_object=for_raw_text(of_words, folded), **tokenizer_settings(of_words))


class TokenWindows(NamedTuple):
    """Besides `batch`, each array has the shape of the `input_ids`."""

    batch: Batch
    #: The window that predicts each token, the place of its word there, and its own place.
    rows: np.ndarray
    words: np.ndarray
    positions: np.ndarray
    #: False for special tokens and padding.
    in_word: np.ndarray
    opens_word: np.ndarray

    def logits(self, log_tags: Tensor, tags: TagSet) -> Tensor:
        """From the windows' log-probabilities of `tags`, those of each token's BIO tag."""
        rows, words, in_word, opens_word = (
            torch.as_tensor(array, device=log_tags.device)
            for array in (self.rows, self.words, self.in_word, self.opens_word)
        )
        by_token = log_tags[rows, words]
        by_label = by_token[..., 1:].unflatten(-1, (len(tags.labels), len(tags.scheme) - 1))
        begin, inside = by_label[..., 0], by_label[..., 1]
        if tags.scheme == "bioes":
            begin, inside = begin.logaddexp(by_label[..., 3]), inside.logaddexp(by_label[..., 2])
        as_first = torch.stack([begin, inside], -1)
        as_later = torch.stack([begin + _UNLIKELY, inside.logaddexp(begin)], -1)
        labelled = torch.where(opens_word[..., None, None], as_first, as_later).flatten(-2)
        logits = torch.cat([by_token[..., :1], labelled], -1)
        outside = torch.full(logits.shape[-1:], _UNLIKELY, device=logits.device)
        outside[OUTSIDE] = 0
        return torch.where(in_word[..., None], logits, outside)

    def states(self, states: Tensor) -> Tensor:
        """From the windows' hidden states, those of each token."""
        return states[torch.as_tensor(self.rows), torch.as_tensor(self.positions)]


def token_windows(
    input_ids: np.ndarray, attention_mask: np.ndarray, splitter: SubwordSplitter, config: TaggerConfig
) -> TokenWindows:
    windows: list[Window] = []
    rows, words, positions = np.zeros((3, *input_ids.shape), np.int64)
    in_word, opens_word = np.zeros((2, *input_ids.shape), bool)
    for text, (ids, mask) in enumerate(zip(input_ids, attention_mask, strict=True)):
        read = np.flatnonzero(mask)
        places, subwords = splitter.regroup(ids[read])
        # An encoder needs something to read, also for an empty text.
        its_windows = _cut(subwords if places.size else splitter.split(["."]), splitter, config)
        rows[text] = len(windows)
        if places.size:
            places, edges = read[places], np.append(subwords.firsts, len(places))
            in_word[text, places], opens_word[text, places[subwords.firsts]] = True, True
            for row, window in enumerate(its_windows, len(windows)):
                own = edges[window.own.start : window.own.stop + 1]
                tokens, first = places[own[0] : own[-1]], window.word_positions[window.own_slice.start]
                rows[text, tokens] = row
                words[text, tokens] = np.arange(window.own_slice.start, window.own_slice.stop).repeat(np.diff(own))
                positions[text, tokens] = np.minimum(first + np.arange(len(tokens)), len(window.input_ids) - 1)
            closing = slice(places[-1] + 1, None)
            rows[text, closing], positions[text, closing] = row, len(window.input_ids) - 1
        windows += its_windows
    # A space that is a token of its own opens the word after it.
    texts, spaces = np.nonzero(splitter.is_space(input_ids[:, :-1]) & opens_word[:, 1:])
    for array in (rows, words, positions, in_word, opens_word):
        array[texts, spaces] = array[texts, spaces + 1]
    opens_word[texts, spaces + 1] = False
    return TokenWindows(Batch.of(windows), rows, words, positions, in_word, opens_word)


def _cut(subwords: Subwords, splitter: SubwordSplitter, config: TaggerConfig) -> list[Window]:
    sizes = config.window, config.context, splitter.opening, splitter.closing
    if config.sentences:
        # Ids keep no line breaks or capitals, so a full stop before anything but a digit has to do.
        firsts = subwords.ids[subwords.firsts]
        [stop], *digits = splitter.pieces(".0123456789")
        ends = (firsts[:-1] == stop) & ~np.isin(firsts[1:], [ids[0] for ids in digits])
        windows = cut_sentences(subwords, [0, *(np.flatnonzero(ends) + 1).tolist()], *sizes)
    else:
        windows = cut_windows(subwords, *sizes)
    return list(windows.left_padded(config.context) if config.padded else windows)


# MERGED A torch model's `forward` behind the runtime's `Network` protocol.


class ForwardNetwork:
    """A word's state is the logits of all the heads, side by side."""

    #: `forward` has already applied any CRF.
    transitions = None

    def __init__(self, tagger: BaseTagger) -> None:
        self.model, self._is_compact = tagger.network, tagger.is_compact
        if tagger.int8_encoder is not None:
            # A shallow copy shares every layer but the one that is replaced.
            self.model = copy(self.model)
            self.model._modules = self.model._modules | {"encoder": tagger.int8_encoder}
        # The int8 encoder drops the padding itself, and shares a batch's windows among its threads.
        self.fills_batches = tagger.device.type != "cpu" or tagger.int8_encoder is not None
        self._device, heads = tagger.device, tagger.layout.heads
        stops = np.cumsum([*heads.values()]).tolist()
        self._columns = {
            name: slice(stop - size, stop) for (name, size), stop in zip(heads.items(), stops, strict=True)
        }

    def output(self, batch: Batch) -> Any:
        inputs = {name: torch.from_numpy(array).to(self._device) for name, array in batch._asdict().items()}
        # Only a large encoder gains from half precision. It and cuDNN's TF32 make scores depend on the batch.
        with torch.backends.cudnn.flags(enabled=False) if self._is_compact else half_on_gpu(self._device):
            return self.model(**inputs)

    def word_states(self, batch: Batch) -> np.ndarray:
        output, is_word = self.output(batch), torch.from_numpy(batch.word_positions != NO_WORD)
        heads: list[Tensor] = [output.logits, *(output.layer_logits or ()), *(output.code_logits or ())]
        return to_numpy(torch.cat([logits[is_word].float() for logits in heads], -1))

    def logits(self, head: str, states: np.ndarray) -> np.ndarray:
        return states[:, self._columns[head]]
