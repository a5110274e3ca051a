"""The MEDDOPROF paper's translation from terms to codes."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor
from transformers import EncoderDecoderConfig, EncoderDecoderModel

from codifica.compact.checkpoint import Fetch
from codifica.models.base import CodificaModel
from codifica.models.configuration import Seq2SeqLinkerConfig
from codifica.models.tensors import evaluating
from codifica.pipeline.analysis import Query, Ranking
from codifica.pipeline.identity import Part
from codifica.text.subwords import TOKENIZER_FILE, read_tokenizer, tokenizer_digest
from codifica.text.windows import pad
from codifica.text.words import Words, clean

PADDING, START, END, UNKNOWN = range(4)
SPECIAL_TOKENS = ("[PAD]", "[START]", "[END]", "[UNK]")
LONGEST_TERM = 32
_BEAM_BATCH = 64


def source_words(term: str) -> list[str]:
    """Return the words that the translator reads of a term: in lower case, and without punctuation."""
    return [clean(word).lower() for word in Words.from_text(term).forms if word[0].isalnum()][: LONGEST_TERM - 1]


def target_vocabulary(codes: Sequence[str]) -> list[str]:
    return [*SPECIAL_TOKENS, *sorted({token for code in codes for token in code.split(" ")})]


class Seq2SeqLinker(CodificaModel):
    """A linker that translates a term into its code, split at spaces. The beam may only follow valid codes."""

    config_class = Seq2SeqLinkerConfig

    def __init__(self, config: Seq2SeqLinkerConfig) -> None:
        super().__init__(config)
        self.translator = EncoderDecoderModel(EncoderDecoderConfig.from_dict(dict(config.translator or {})))
        self.translator.encoder.pooler = None
        self._target_ids = {token: index for index, token in enumerate(target_vocabulary(self.task.codes))}
        self._codes = {(START, *self.target(code).tolist()): code for code in self.task.codes}
        self._next_tokens = defaultdict(set)
        for sequence in self._codes:
            for length in range(1, len(sequence)):
                self._next_tokens[sequence[:length]].add(sequence[length])
        self.tokenizer: Tokenizer
        self.post_init()

    def _identity_part(self) -> Part:
        return super()._identity_part()._replace(files=[tokenizer_digest(self.tokenizer)])

    def write_files(self, place: Callable[[str], Path]) -> None:
        self.tokenizer.save(str(place(TOKENIZER_FILE)), pretty=False)

    def read_files(self, fetch: Fetch) -> None:
        self.tokenizer = read_tokenizer(fetch(TOKENIZER_FILE))

    def source(self, term: str) -> np.ndarray:
        return np.array([*self.tokenizer.encode(source_words(term), is_pretokenized=True).ids, END], np.int64)

    def target(self, code: str) -> np.ndarray:
        return np.array([*(self._target_ids[token] for token in code.split(" ")), END], np.int64)

    def forward(self, input_ids: Tensor, labels: Tensor) -> dict[str, Tensor]:
        previous = torch.nn.functional.pad(labels[:, :-1].clamp(min=PADDING), (1, 0), value=START)
        logits = self.translator(input_ids, input_ids != PADDING, decoder_input_ids=previous, use_cache=False).logits
        return {"loss": torch.nn.functional.cross_entropy(logits.flatten(0, 1).float(), labels.flatten())}

    def rank_codes(self, queries: Sequence[Query], top_k: int) -> list[Ranking]:
        rankings = []
        for start in range(0, len(queries), _BEAM_BATCH):
            sources = [self.source(query.term) for query in queries[start : start + _BEAM_BATCH]]
            with evaluating(self):
                rankings += self._search(torch.from_numpy(pad(sources, PADDING)).to(self.device), top_k)
        return rankings

    def _search(self, input_ids: Tensor, top_k: int) -> list[Ranking]:
        beams = max(top_k, 4)
        output = self.translator.generate(
            input_ids,
            attention_mask=input_ids != PADDING,
            num_beams=beams,
            num_return_sequences=beams,
            max_length=max(map(len, self._codes)),
            length_penalty=0.0,
            prefix_allowed_tokens_fn=lambda _, prefix: sorted(self._next_tokens.get(tuple(prefix.tolist()), [END])),
            decoder_start_token_id=START,
            eos_token_id=END,
            pad_token_id=PADDING,
            return_dict_in_generate=True,
            output_scores=True,
        )
        rankings: list[dict[str, float]] = [{} for _ in input_ids]
        for row, (ids, score) in enumerate(zip(output.sequences.tolist(), output.sequences_scores.exp(), strict=True)):
            # With fewer valid codes than beams, the spare beams hold nothing.
            if END in ids and (code := self._codes.get(tuple(ids[: ids.index(END) + 1]))):
                rankings[row // beams].setdefault(code, float(score))
        return [list(ranking.items())[:top_k] for ranking in rankings]
