"""Adapters around a tagger's `forward`: for a tokenizer's batches, and for the pipeline's windows."""

from contextlib import nullcontext
from copy import copy
from typing import Any, NamedTuple

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor
from transformers import PreTrainedTokenizerFast

from codifica.models.base import BaseTagger
from codifica.models.configuration import TaggerConfig
from codifica.models.tensors import gpu_half_type, to_numpy
from codifica.pipeline.tags import OUTSIDE, TagSet
from codifica.text.subwords import Subwords, SubwordSplitter, tokenizer_settings, with_raw_text_steps
from codifica.text.windows import NO_WORD, Batch, Window, cut_sentences, cut_windows

#: Added to the logit of a tag that a token cannot have. It is finite, so that any labels give a finite loss.
_UNLIKELY = -20.0


def raw_text_tokenizer(tokenizer: Tokenizer, folded: bool) -> PreTrainedTokenizerFast:
    """Return what `AutoTokenizer` gives for a saved tagger, from the tagger's tokenizer of single words."""
    return PreTrainedTokenizerFast(
        tokenizer_object=with_raw_text_steps(tokenizer, folded), **tokenizer_settings(tokenizer)
    )


class TokenWindows(NamedTuple):
    """A tokenizer's batch of whole texts as windows of words, with arrays shaped like its ids that lead back."""

    batch: Batch
    #: For each token: the window that predicts it, its word's number there, and its own position there.
    rows: np.ndarray
    words: np.ndarray
    positions: np.ndarray
    #: False for special tokens and padding.
    in_word: np.ndarray
    opens_word: np.ndarray

    def logits(self, log_tags: Tensor, tags: TagSet) -> Tensor:
        """Turn the words' log-probabilities of `tags` into those of each token's BIO tag."""
        rows, words, in_word, opens_word = (
            torch.as_tensor(array, device=log_tags.device)
            for array in (self.rows, self.words, self.in_word, self.opens_word)
        )
        by_token = log_tags[rows, words]
        by_label = by_token[..., 1:].unflatten(-1, (len(tags.labels), len(tags.scheme) - 1))
        begin, inside = by_label[..., 0], by_label[..., 1]
        if tags.scheme == "bioes":
            # S counts as B, and E as I.
            begin, inside = begin.logaddexp(by_label[..., 3]), inside.logaddexp(by_label[..., 2])
        if_first = torch.stack([begin, inside], -1)
        if_later = torch.stack([begin + _UNLIKELY, inside.logaddexp(begin)], -1)
        labelled = torch.where(opens_word[..., None, None], if_first, if_later).flatten(-2)
        logits = torch.cat([by_token[..., :1], labelled], -1)
        outside = torch.full(logits.shape[-1:], _UNLIKELY, device=logits.device)
        outside[OUTSIDE] = 0
        return torch.where(in_word[..., None], logits, outside)


def token_windows(
    input_ids: np.ndarray, attention_mask: np.ndarray, splitter: SubwordSplitter, config: TaggerConfig
) -> TokenWindows:
    """Find the words in a tokenizer's batch, and cut each text into windows."""
    windows: list[Window] = []
    rows, words, positions = np.zeros((3, *input_ids.shape), np.int64)
    in_word, opens_word = np.zeros((2, *input_ids.shape), bool)
    for text, (ids, mask) in enumerate(zip(input_ids, attention_mask, strict=True)):
        unmasked = np.flatnonzero(mask)
        places, subwords = splitter.regroup(ids[unmasked])
        # An encoder needs something to read, also for an empty text.
        text_windows = _cut_token_windows(subwords if places.size else splitter.split(["."]), splitter, config)
        rows[text] = len(windows)
        if places.size:
            places, edges = unmasked[places], np.append(subwords.firsts, len(places))
            in_word[text, places], opens_word[text, places[subwords.firsts]] = True, True
            for row, window in enumerate(text_windows, len(windows)):
                word_edges = edges[window.own.start : window.own.stop + 1]
                tokens, first = (
                    places[word_edges[0] : word_edges[-1]],
                    window.word_positions[window.predicted_slice.start],
                )
                rows[text, tokens] = row
                words[text, tokens] = np.arange(len(window.seen))[window.predicted_slice].repeat(np.diff(word_edges))
                positions[text, tokens] = np.minimum(first + np.arange(len(tokens)), len(window.input_ids) - 1)
            closing = slice(places[-1] + 1, None)
            rows[text, closing], positions[text, closing] = row, len(window.input_ids) - 1
        windows += text_windows
    # A space that is a token of its own opens the word after it.
    texts, spaces = np.nonzero(splitter.is_space(input_ids[:, :-1]) & opens_word[:, 1:])
    for array in (rows, words, positions, in_word, opens_word):
        array[texts, spaces] = array[texts, spaces + 1]
    opens_word[texts, spaces + 1] = False
    return TokenWindows(Batch.from_windows(windows), rows, words, positions, in_word, opens_word)


def _cut_token_windows(subwords: Subwords, splitter: SubwordSplitter, config: TaggerConfig) -> list[Window]:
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


class ForwardNetwork:
    """A torch model's `forward` as a `WindowTagger`'s network. A word's state is all its logits, side by side."""

    #: `forward` has already applied any CRF.
    transitions = None

    def __init__(self, tagger: BaseTagger) -> None:
        self.model, self._is_compact = tagger.network, tagger.is_compact
        if tagger.int8_encoder is not None:
            # A shallow copy shares every layer but the one that is replaced.
            self.model = copy(self.model)
            vars(self.model)["encoder"] = tagger.int8_encoder
        # The int8 encoder drops the padding itself, and shares a batch's windows among its threads.
        self.fills_batches = tagger.device.type != "cpu" or tagger.int8_encoder is not None
        self._device, self._columns, start = tagger.device, {}, 0
        for name, size in tagger.layout.heads.items():
            self._columns[name] = slice(start, start + size)
            start += size

    def output(self, batch: Batch) -> Any:
        inputs = {name: torch.from_numpy(array).to(self._device) for name, array in batch._asdict().items()}
        # Only a large encoder gains from half precision. Both that and cuDNN's TF32 make scores depend on the batch.
        precision: Any = nullcontext()
        if self._is_compact:
            precision = torch.backends.cudnn.flags(enabled=False)
        elif self._device.type == "cuda":
            precision = torch.autocast("cuda", gpu_half_type())
        with precision:
            return self.model(**inputs)

    def word_states(self, batch: Batch) -> np.ndarray:
        output, is_word = self.output(batch), torch.from_numpy(batch.word_positions != NO_WORD)
        heads: list[Tensor] = [output.logits, *(output.layer_logits or ()), *(output.code_logits or ())]
        return to_numpy(torch.cat([logits[is_word].float() for logits in heads], -1))

    def logits(self, head: str, states: np.ndarray) -> np.ndarray:
        return states[:, self._columns[head]]
