"""Which splits of a corpus a run learns from, and which it holds out."""

import random
import re
from collections.abc import Mapping, Sequence

from codifica.core.errors import CodificaError
from codifica.core.record import Document
from codifica.corpora.splits import UNSPLIT, split_role
from codifica.training.recipe import Splits

Corpus = Mapping[str, list[Document]]
_SHARED_TASK_DEV = {"dev", "dev1", "dev2"}


def is_held_out(name: str) -> bool:
    return split_role(name) in ("dev", "test")


def resolve_splits(splits: Splits, corpus: Corpus) -> Splits:
    """A recipe's splits, with every name filled in for this corpus."""
    dev, test, train = splits.dev, splits.test, splits.train
    asked = _SHARED_TASK_DEV.intersection([*dev, *test, *(train or ())])
    if UNSPLIT in corpus or (splits.by_name and asked and asked.isdisjoint(corpus)):
        # The names of a shared task's splits mean nothing here, but samples can still be drawn.
        dev, test, train = [*filter(_sample_number, dev)], [*filter(_sample_number, test)], None
    if train is None:
        train = [name for name, documents in corpus.items() if any(document.mentions for document in documents)]
        # A corpus of one split was given to be learned from, whatever its name.
        if splits.by_name and len(corpus) > 1:
            unnamed = sorted(name for name in train if name not in (*dev, *test))
            found = [name for name in unnamed if split_role(name) == "dev"]
            dev, test = [*dev, *found], [*test, *(name for name in unnamed if split_role(name) == "test")]
            if found and not test:
                # A score is worth most from a split that had no say in the choice of checkpoint.
                dev, test = dev[:-1], dev[-1:]
            if train and set(train) <= {*dev, *test}:
                raise CodificaError(
                    f"the data has only held-out splits ({', '.join(train)}); name one in `splits.train`"
                )
            train = _named_for_training([name for name in train if name not in (*dev, *test)])
    elif splits.by_name and not test:
        labelled = (name for name, documents in corpus.items() if any(document.mentions for document in documents))
        test = [name for name in labelled if split_role(name) == "test" and name not in (*train, *dev)]
    return splits.model_copy(update={"train": [n for n in train if n not in (*dev, *test)], "dev": dev, "test": test})


def _named_for_training(names: list[str]) -> list[str]:
    """Return those that say that they are for training. A name such as `gold` or `blind` may be a test set's."""
    named = [name for name in names if split_role(name) == "train"]
    if not named and len(names) > 1:
        raise CodificaError(f"none of the splits {', '.join(names)} is named `train`; name some in `splits.train`")
    return named or names


def documents_of(names: Sequence[str], corpus: Corpus, sample_share: float) -> list[Document]:
    documents = []
    for name in names:
        if name in corpus:
            documents += corpus[name]
        elif (number := _sample_number(name)) and (pool := corpus.get("train") or corpus.get(UNSPLIT)):
            # The run's seed plays no part, so that every run holds out the same cases.
            shuffled = random.Random(0).sample(sorted(pool, key=lambda document: document.id), len(pool))
            size = max(1, round(len(pool) * sample_share))
            if number * size > len(pool):
                raise CodificaError(f"there are too few training documents for {name}")
            documents += shuffled[(number - 1) * size : number * size]
        else:
            raise CodificaError(f"the data has no split {name!r}, only {', '.join(corpus)}; set `splits` in the recipe")
    return documents


def _sample_number(name: str) -> int:
    return int(match[1]) if (match := re.fullmatch(r"sample(\d+)", name)) else 0
