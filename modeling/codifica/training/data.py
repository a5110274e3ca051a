"""What a run learns from and is scored on."""

import hashlib
import json
import logging
import os
import random
import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from codifica.core.errors import CodificaError
from codifica.core.record import Document, as_document
from codifica.core.schemes import infer_scheme
from codifica.core.task import TASKS, Task, Terminology
from codifica.corpora.splits import UNSPLIT, read_splits, split_role
from codifica.hub.loading import load_general
from codifica.io.lists.terminology import find_terminology
from codifica.io.reading import Reading, labelled
from codifica.io.sources import find_sources, read_notes
from codifica.models.tagger import Tagger
from codifica.training.recipe import Recipe, Splits
from codifica.training.run_folder import processes
from codifica.training.targets import overlaps_of
from codifica.training.wordlists import Wordlist, read_wordlist

# MERGED Copies of a text under another name. Held-out cases recur in the background set and in the other corpus.

_RUN_LENGTH = 12
_SHARED_RUNS = 0.3


def _runs(text: str) -> set[int]:
    """Hashes of runs of words. Which runs are taken depends on their first word alone, so copies take the same."""
    words = re.findall(r"\w+", text.lower())
    starts = [start for start, word in enumerate(words[: -_RUN_LENGTH + 1]) if len(word) % 4 == 3] or [0]
    return {zlib.crc32(" ".join(words[start : start + _RUN_LENGTH]).encode(errors="replace")) for start in starts}


def without_copies(documents: Iterable[Document], originals: Iterable[Document]) -> list[Document]:
    documents = list(documents)
    known = {run for original in originals for run in _runs(original.text)} if documents else set()
    return [d for d in documents if len((runs := _runs(d.text)) & known) <= _SHARED_RUNS * len(runs)]


# MERGED Which splits of a corpus a run learns from, and which it holds out.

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


logger = logging.getLogger(__name__)

Rows = Iterable[Document | Mapping[str, Any]]
#: A path, a `DatasetDict`, or the rows of one split.
DataSource = str | os.PathLike[str] | Mapping[str, Rows] | Rows


@dataclass
class TrainingData:
    task: Task
    train: list[Document]
    dev: list[Document]
    test: list[Document]
    #: Texts without gold mentions, less any copy of a text that is in one of the other three.
    unlabelled: list[Document]
    terminology: Terminology | None
    #: The splits behind `train`, `dev` and `test`.
    splits: Splits
    #: The trained tagger that the run starts from.
    base: Tagger | None = None
    wordlist: Wordlist = field(default_factory=Wordlist)
    #: The corpus's splits that play no part.
    unused: list[str] = field(default_factory=list)
    #: Whether the training mentions' wordings count as terms.
    has_corpus_terms: bool = False

    def announce(self) -> None:
        """Say what is learned from and what is held out."""

        def part(documents: Sequence[Document], names: Sequence[str] | None) -> str:
            return f"{', '.join(names or ())} ({len(documents)} document{'s' * (len(documents) != 1)})"

        if not processes().is_main_process:
            return
        said = [f"training on {part(self.train, self.splits.train)}"]
        said += [f"holding out {part(self.dev, self.splits.dev)} to choose the checkpoint"] if self.dev else []
        said += [f"holding out {part(self.test, self.splits.test)} to score"] if self.test else []
        said += [] if self.dev or self.test else ["holding out nothing"]
        said += [f"not using {', '.join(self.unused)}, unless `splits` names them"] if self.unused else []
        logger.info("; ".join(said))
        if self.task.codes:
            logger.info(f"the codes are taken as {self.task.scheme.title}")
        learned = {document.text for document in self.train}
        if copies := sum(document.text in learned for document in (*self.dev, *self.test)):
            logger.warning(f"held-out texts that are in the training data too, and will flatter the scores: {copies}")

    def synonyms(self) -> list[tuple[str, str]]:
        return self.terminology.synonyms() if self.terminology else []

    def official_terms(self) -> list[tuple[str, str]]:
        """The terminology's terms that a text may use as they are."""
        if self.terminology is None:
            return []
        kept = slice(1 if self.wordlist.descriptions_only else None)
        terms = {code: its[kept] for code, its in self.terminology.terms.items() if self.wordlist.codes.search(code)}
        return [(self.task.scheme.as_written(t), code) for t, code in replace(self.terminology, terms=terms).synonyms()]

    def listed_terms(self) -> list[tuple[str, str]]:
        valid = set(self.task.codes)
        return [(term, code) for term, code in self.wordlist.terms(self.task.scheme) if code in valid]

    def terms(self) -> list[tuple[str, str]]:
        return [*self.official_terms(), *self.listed_terms()]

    def coded_mentions(self) -> list[tuple[str, str]]:
        pairs = ((mention.text, mention.code) for document in self.train for mention in document.mentions)
        return [(text, code) for text, code in pairs if code and self.task.scheme.fits(code)]

    def roots_by_label(self) -> dict[str, list[str]]:
        """The tops of the code tree that each label's mentions have codes under."""
        scheme, mentions = self.task.scheme, (mention for document in self.train for mention in document.mentions)
        pairs = sorted({(m.label, scheme.path(m.code)[0]) for m in mentions if m.code and scheme.fits(m.code)})
        return {label: [root for _, root in its] for label, its in groupby(pairs, itemgetter(0))}

    def digest(self) -> str:
        digest = hashlib.sha256(json.dumps([self.task.to_dict(), self.synonyms()]).encode())
        if self.wordlist.term_files:
            digest.update((self.wordlist.model_dump_json() + json.dumps(self.listed_terms())).encode())
        for document in (*self.train, *self.dev, *self.unlabelled):
            digest.update(json.dumps(document.to_dict()).encode())
        return digest.hexdigest()


def read_corpus(source: DataSource, by_name: bool = True) -> Corpus:
    if isinstance(source, str | os.PathLike):
        return {name: labelled(its, source) for name, its in read_splits(Path(source), by_name).items()}
    splits = source if isinstance(source, Mapping) else {UNSPLIT: source}
    return {str(name): labelled(map(as_document, rows), f"split {name}") for name, rows in splits.items()}


def read_texts(sources: Iterable[str | os.PathLike[str]]) -> list[Document]:
    """The texts of corpora or of notes, without any annotation."""
    reading = Reading()
    documents = list(read_notes(find_sources([*map(Path, sources)], reading), reading))
    if reading.refused:
        raise CodificaError("some of the unlabelled notes cannot be read")
    # A corpus holds each text once for each of its tracks.
    return [Document(str(number), text) for number, text in enumerate(sorted({d.text for d in documents}))]


def gather(
    recipe: Recipe, corpus: Corpus, terminology_file: str | os.PathLike[str] | None, texts: Sequence[Document] = ()
) -> TrainingData:
    splits = resolve_splits(recipe.splits, corpus)
    train, dev, test = (
        documents_of(its or [], corpus, splits.sample_share) for its in (splits.train, splits.dev, splits.test)
    )
    held_out = {id(document) for document in (*dev, *test)}
    train = [document for document in train if id(document) not in held_out]
    if not any(document.mentions for document in train):
        raise CodificaError("the training data holds no mention")
    others = {
        name: its for name, its in corpus.items() if name not in (*(splits.train or ()), *splits.dev, *splits.test)
    }
    unused = [n for n, its in others.items() if any(d.mentions for d in its) or (splits.by_name and is_held_out(n))]
    background = [document for name, its in others.items() if name not in unused for document in its]
    unseen = [document for name in unused if splits.by_name for document in corpus[name]]
    unlabelled = without_copies([*background, *texts], [*train, *dev, *test, *unseen])

    base = load_general(recipe.base) if recipe.base else None
    if base is not None and not isinstance(base, Tagger):
        raise CodificaError(f"{recipe.base}: only a single tagger can be a base")
    task = _task(recipe, train) if base is None else _extended(base.task, _task(recipe, train), train)
    terminology = find_terminology(Path(terminology_file) if terminology_file else None, task.scheme)
    # A few gold codes are typos that fit no scheme. They are counted as unrepresentable.
    seen = {m.code for document in train for m in document.mentions if m.code and task.scheme.fits(m.code)}
    task = replace(task, codes=sorted({*seen, *task.codes, *(terminology.terms if terminology else ())}))
    if recipe.overlaps:
        task = replace(task, overlaps=sorted({*task.overlaps, *overlaps_of(train)}))
    wordlist = read_wordlist(recipe.wordlist)
    return TrainingData(
        task, train, dev, test, unlabelled, terminology, splits, base, wordlist, unused, recipe.corpus_terms
    )


def _task(recipe: Recipe, train: Sequence[Document]) -> Task:
    mentions = [mention for document in train for mention in document.mentions]
    labels = sorted({mention.label for mention in mentions})
    if recipe.task:
        task = TASKS[recipe.task]
        if not set(labels) & set(task.labels):
            raise CodificaError(f"the recipe is for {task.name}, but the data's labels are {', '.join(labels)}")
        return task if recipe.entities else replace(task, entities=[])
    values: dict[str, set[str]] = {}
    for mention in mentions:
        for name, value in mention.attributes.items():
            if isinstance(value, str):
                values.setdefault(name, set()).add(value)
    # An attribute head always predicts a value, so it suits only an attribute that nearly every mention has.
    usual = [name for name in values if sum(name in m.attributes for m in mentions) >= 0.9 * len(mentions)]
    entities = sorted({entity.label for document in train for entity in document.entities}) if recipe.entities else []
    scheme = infer_scheme([mention.code for mention in mentions if mention.code])
    return Task(recipe.name, labels, scheme, {name: sorted(values[name]) for name in sorted(usual)}, entities)


def _extended(base: Task, found: Task, train: Sequence[Document]) -> Task:
    """The base's task with the data's new labels. Data that shares no label with it is another task altogether."""
    if not set(base.labels) & set(found.labels):
        return found
    codes = [mention.code for document in train for mention in document.mentions if mention.code]
    keeps_scheme = all(map(base.scheme.fits, codes)) or found.scheme is base.scheme
    names = sorted({*base.attributes, *found.attributes})
    return Task(
        base.name,
        sorted({*base.labels, *found.labels}),
        base.scheme if keeps_scheme else infer_scheme([]),
        {name: sorted({*base.attributes.get(name, ()), *found.attributes.get(name, ())}) for name in names},
        found.entities,
        base.codes,
        base.overlaps,
    )
