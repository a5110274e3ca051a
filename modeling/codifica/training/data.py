"""What a run learns from and is scored on: the corpus's splits, the task that they imply, and the known terms."""

import hashlib
import json
import logging
import os
import random
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from codifica.core.errors import CodificaError
from codifica.core.record import Document, Mention, as_document
from codifica.core.schemes import infer_scheme
from codifica.core.task import DISCONTINUOUS, NESTED, SEVERAL_CODES, TASKS, Task, Terminology
from codifica.corpora.splits import UNSPLIT, read_splits, split_role
from codifica.hub.loading import load_general
from codifica.io.lists.terminology import find_terminology
from codifica.io.reading import Reading, finished_notes
from codifica.io.sources import find_sources, read_notes
from codifica.models.tagger import Tagger
from codifica.training.examples import Examples, read_examples
from codifica.training.recipe import Recipe, Splits
from codifica.training.run_folder import processes
from codifica.training.wordlist import Wordlist, read_wordlist

logger = logging.getLogger(__name__)

_SHARED_TASK_DEV = {"dev", "dev1", "dev2"}
#: A text is a copy if more than this share of its shingles, which are runs of so many words, are in other texts.
_COPIED_SHARE, _SHINGLE_WORDS = 0.3, 12

FilePath = str | os.PathLike[str]
Corpus = Mapping[str, list[Document]]
Rows = Iterable[Document | Mapping[str, Any]]
#: A path, a `DatasetDict`, or the rows of one split.
DataSource = FilePath | Mapping[str, Rows] | Rows


@dataclass
class TrainingData:
    """The documents, the task and the terms of one run. Its methods give terms as pairs of a text and a code."""

    task: Task
    train: list[Document]
    dev: list[Document]
    test: list[Document]
    #: Texts without gold mentions, less any copy of a text that is in one of the other three.
    unlabelled: list[Document]
    terminology: Terminology | None
    #: The splits behind `train`, `dev` and `test`.
    splits: Splits
    #: The trained tagger that the run starts from. Training changes its encoder in place.
    base: Tagger | None
    wordlist: Wordlist
    #: The corpus's splits that play no part.
    unused: list[str]
    #: Whether the training mentions' wordings count as terms.
    has_corpus_terms: bool
    examples: Examples
    #: Whether the examples' terms count as known terms, as the word list's do.
    has_example_terms: bool = False

    def announce(self) -> None:
        """Log what is learned from and what is held out."""

        def described(documents: Sequence[Document], names: Sequence[str] | None) -> str:
            return f"{', '.join(names or ())} ({len(documents)} document{'' if len(documents) == 1 else 's'})"

        if not processes().is_main_process:
            return
        clauses = [
            f"training on {described(self.train, self.splits.train)}",
            f"holding out {described(self.dev, self.splits.dev)} to choose the checkpoint" if self.dev else "",
            f"holding out {described(self.test, self.splits.test)} to score" if self.test else "",
            "" if self.dev or self.test else "holding out nothing",
            f"not using {', '.join(self.unused)}, unless `splits` names them" if self.unused else "",
        ]
        logger.info("; ".join(filter(None, clauses)))
        if self.task.codes:
            logger.info(f"the codes are taken as {self.task.scheme.title}")
        learned = {document.text for document in self.train}
        if copies := sum(document.text in learned for document in (*self.dev, *self.test)):
            logger.warning(f"held-out texts that are in the training data too, and will flatter the scores: {copies}")

    def synonyms(self) -> list[tuple[str, str]]:
        """Return every term of the terminology."""
        return self.terminology.synonyms() if self.terminology else []

    def official_terms(self) -> list[tuple[str, str]]:
        """Return the terminology's terms that a text may use as they are."""
        if self.terminology is None:
            return []
        wordlist, count = self.wordlist, 1 if self.wordlist.descriptions_only else None
        usable = {code: terms[:count] for code, terms in self.terminology.terms.items() if wordlist.codes.search(code)}
        synonyms = replace(self.terminology, terms=usable).synonyms()
        return [(self.task.scheme.as_written(term), code) for term, code in synonyms]

    def listed_terms(self) -> list[tuple[str, str]]:
        """Return the word list's terms whose codes the task has."""
        valid = set(self.task.codes)
        listed = [(term, code) for term, code in self.wordlist.terms(self.task.scheme) if code in valid]
        return listed + self.examples.terms if self.has_example_terms else listed

    def with_example_terms(self) -> "TrainingData":
        """Return the same data with the examples' terms, variants and cues added to those of the word list."""
        if self.has_example_terms:
            return self
        more = {
            name: getattr(self.wordlist, name) + getattr(self.examples.wordlist, name) for name in ("variants", "cues")
        }
        return replace(self, wordlist=self.wordlist.model_copy(update=more), has_example_terms=True)

    def terms(self) -> list[tuple[str, str]]:
        return [*self.official_terms(), *self.listed_terms()]

    def coded_mentions(self) -> list[tuple[str, str]]:
        """Return the text and the code of each training mention whose code fits the scheme."""
        return [(m.text, m.code) for m in mentions_in(self.train) if m.code and self.task.scheme.fits(m.code)]

    def roots_by_label(self) -> dict[str, list[str]]:
        """Return, for each label, the roots of the code tree that its mentions have codes under."""
        roots = defaultdict(set)
        for mention in mentions_in(self.train):
            if mention.code and self.task.scheme.fits(mention.code):
                roots[mention.label].add(self.task.scheme.path(mention.code)[0])
        return {label: sorted(roots[label]) for label in sorted(roots)}

    def digest(self) -> str:
        """Return a hash of all that is learned from. Stopped runs resume by it, so its value must never change."""
        digest = hashlib.sha256(json.dumps([self.task.to_dict(), self.synonyms()]).encode())
        if self.wordlist.term_files:
            digest.update((self.wordlist.model_dump_json() + json.dumps(self.listed_terms())).encode())
        if self.examples.terms:
            digest.update((self.examples.wordlist.model_dump_json() + json.dumps(self.examples.terms)).encode())
        for document in (*self.train, *self.dev, *self.unlabelled, *self.examples.sentences):
            digest.update(json.dumps(document.to_dict()).encode())
        return digest.hexdigest()


def mentions_in(documents: Iterable[Document]) -> list[Mention]:
    return [mention for document in documents for mention in document.mentions]


def read_corpus(source: DataSource, by_name: bool = True) -> Corpus:
    """Return the documents of each split. `by_name` lets a BRAT folder's subfolders be splits."""
    if isinstance(source, str | os.PathLike):
        return {
            name: finished_notes(documents, source) for name, documents in read_splits(Path(source), by_name).items()
        }
    splits = source if isinstance(source, Mapping) else {UNSPLIT: source}
    return {str(name): finished_notes(map(as_document, rows), f"split {name}") for name, rows in splits.items()}


def read_texts(sources: Iterable[FilePath]) -> list[Document]:
    """Return the distinct texts of some corpora or notes, without any annotation."""
    reading = Reading()
    # A corpus holds each text once for each of its tracks.
    texts = {note.text for note in read_notes(find_sources([*map(Path, sources)], reading), reading)}
    if reading.refused:
        raise CodificaError("some of the unlabelled notes cannot be read")
    return [Document(str(number), text) for number, text in enumerate(sorted(texts))]


def gather(
    recipe: Recipe, corpus: Corpus, terminology_file: FilePath | None, texts: Sequence[Document] = ()
) -> TrainingData:
    """Divide a corpus as the recipe says, and work out its task. `texts` are further unlabelled notes."""
    splits = _resolve_splits(recipe.splits, corpus)
    roles = splits.train or [], splits.dev, splits.test
    train, dev, test = (_documents_of(names, corpus, splits.sample_share) for names in roles)
    held_out = {id(document) for document in (*dev, *test)}
    train = [document for document in train if id(document) not in held_out]
    has_tumours = any(document.tumours for document in train)
    if has_tumours and mentions_in(train):
        logger.warning("a recipe learns only the mentions; `codifica train registry` learns the tumours' codes")
    if not mentions_in(train):
        raise CodificaError("the training data holds no mention; for reports with codes, use `codifica train registry`")
    others = [name for name in corpus if not any(name in names for names in roles)]
    unused = [name for name in others if mentions_in(corpus[name]) or (splits.by_name and is_held_out(name))]
    background = [document for name in others if name not in unused for document in corpus[name]]
    unseen = [document for name in unused if splits.by_name for document in corpus[name]]
    unlabelled = without_copies([*background, *texts], [*train, *dev, *test, *unseen])

    base = load_general(recipe.base) if recipe.base else None
    if base is not None and not isinstance(base, Tagger):
        raise CodificaError(f"{recipe.base}: only a single tagger can be a base")
    if base is not None and base.config.archive:
        logger.warning(f"{recipe.base}: what it learned from an archive is not inherited; train on that again")
    task = _task_of_data(recipe, train)
    # Data that shares no label with the base is another task altogether.
    if base is not None and set(base.task.labels) & set(task.labels):
        task = _extended_task(base.task, task, train)
    terminology = find_terminology(Path(terminology_file) if terminology_file else None, task.scheme)
    # A few gold codes are typos that fit no scheme. They are counted as unrepresentable.
    annotated = {mention.code for mention in mentions_in(train) if mention.code and task.scheme.fits(mention.code)}
    task = replace(task, codes=sorted({*annotated, *task.codes, *(terminology.terms if terminology else ())}))
    if recipe.overlaps:
        task = replace(task, overlaps=sorted(set(task.overlaps).union(*map(_kinds_of_overlap, train))))
    wordlist = read_wordlist(recipe.wordlist)
    examples = read_examples(recipe.examples.name if recipe.examples else None, task.scheme).for_task(task)
    return TrainingData(
        task, train, dev, test, unlabelled, terminology, splits, base, wordlist, unused, recipe.corpus_terms, examples
    )


def is_held_out(name: str) -> bool:
    return split_role(name) in ("dev", "test")


def _resolve_splits(splits: Splits, corpus: Corpus) -> Splits:
    """Return a recipe's splits with every name filled in for this corpus."""
    train, dev, test = splits.train, splits.dev, splits.test
    annotated = [name for name, documents in corpus.items() if mentions_in(documents)]
    shared_task_names = _SHARED_TASK_DEV.intersection([*dev, *test, *(train or ())])
    if UNSPLIT in corpus or (splits.by_name and shared_task_names and shared_task_names.isdisjoint(corpus)):
        # The names of a shared task's splits mean nothing here, but samples can still be drawn.
        train, dev, test = None, [*filter(_sample_number, dev)], [*filter(_sample_number, test)]
    if train is not None:
        if splits.by_name and not test:
            test = [name for name in annotated if split_role(name) == "test" and name not in (*train, *dev)]
    elif splits.by_name and len(corpus) > 1:
        unnamed = sorted(set(annotated) - {*dev, *test})
        more_dev = [name for name in unnamed if split_role(name) == "dev"]
        dev, test = dev + more_dev, test + [name for name in unnamed if split_role(name) == "test"]
        if more_dev and not test:
            # A score is worth most from a split that had no say in the choice of checkpoint.
            dev, test = dev[:-1], dev[-1:]
        rest = [name for name in annotated if name not in (*dev, *test)]
        if annotated and not rest:
            names = ", ".join(annotated)
            raise CodificaError(f"the data has only held-out splits ({names}); name one in `splits.train`")
        # A name such as `gold` or `blind` may be a test set's, so it is trained on only if there is no other.
        train = [name for name in rest if split_role(name) == "train"]
        if not train and len(rest) > 1:
            raise CodificaError(f"none of the splits {', '.join(rest)} is named `train`; name some in `splits.train`")
        train = train or rest
    else:
        # A corpus of one split was given to be learned from, whatever its name.
        train = annotated
    train = [name for name in train if name not in (*dev, *test)]
    return splits.model_copy(update={"train": train, "dev": dev, "test": test})


def _documents_of(names: Sequence[str], corpus: Corpus, sample_share: float) -> list[Document]:
    """Return the documents of the named splits, among which `sample1` and so on are samples of the training split."""
    documents, pool = [], corpus.get("train") or corpus.get(UNSPLIT)
    for name in names:
        if name in corpus:
            documents += corpus[name]
        elif pool and (number := _sample_number(name)):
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


def without_copies(documents: Sequence[Document], originals: Iterable[Document]) -> list[Document]:
    """Drop the near copies of the originals. Held-out cases recur in the background set and in the other corpus."""
    known = {shingle for original in originals for shingle in _shingles(original.text)} if documents else set()
    pairs = ((document, _shingles(document.text)) for document in documents)
    return [document for document, shingles in pairs if len(shingles & known) <= _COPIED_SHARE * len(shingles)]


def _shingles(text: str) -> set[int]:
    """Return hashes of some runs of words. A run's first word decides whether it is taken, so copies take the same."""
    words = re.findall(r"\w+", text.lower())
    starts = [start for start, word in enumerate(words[: -_SHINGLE_WORDS + 1]) if len(word) % 4 == 3] or [0]
    return {zlib.crc32(" ".join(words[start : start + _SHINGLE_WORDS]).encode(errors="replace")) for start in starts}


def _task_of_data(recipe: Recipe, train: Sequence[Document]) -> Task:
    """Return the shared task that the recipe names, or else the labels, attributes and scheme that the data has."""
    mentions = mentions_in(train)
    labels = sorted({mention.label for mention in mentions})
    if recipe.task:
        task = TASKS[recipe.task]
        if not set(labels) & set(task.labels):
            raise CodificaError(f"the recipe is for {task.name}, but the data's labels are {', '.join(labels)}")
        return task if recipe.entities else replace(task, entities=[])
    values = defaultdict(set)
    for mention in mentions:
        for name, value in mention.attributes.items():
            if isinstance(value, str):
                values[name].add(value)
    # An attribute head always predicts a value, so it suits only an attribute that nearly every mention has.
    usual = [name for name in values if sum(name in m.attributes for m in mentions) >= 0.9 * len(mentions)]
    entities = sorted({entity.label for document in train for entity in document.entities}) if recipe.entities else []
    scheme = infer_scheme([mention.code for mention in mentions if mention.code])
    return Task(recipe.name, labels, scheme, {name: sorted(values[name]) for name in sorted(usual)}, entities)


def _extended_task(base: Task, new: Task, train: Sequence[Document]) -> Task:
    """Return a base model's task with the labels, attributes and entities of the new data."""
    fits_scheme = all(base.scheme.fits(mention.code) for mention in mentions_in(train) if mention.code)
    scheme = base.scheme if fits_scheme or new.scheme is base.scheme else infer_scheme([])
    names = sorted({*base.attributes, *new.attributes})
    attributes = {name: sorted({*base.attributes.get(name, ()), *new.attributes.get(name, ())}) for name in names}
    labels = sorted({*base.labels, *new.labels})
    return replace(base, labels=labels, scheme=scheme, attributes=attributes, entities=new.entities)


def _kinds_of_overlap(document: Document) -> set[str]:
    whole = sorted({(m.start, m.end, m.label) for m in document.mentions if not m.fragments})
    coded = {(m.offsets, m.label, m.code) for m in document.mentions if m.code}
    occurs = {
        DISCONTINUOUS: any(mention.fragments for mention in document.mentions),
        NESTED: any(next_start < end for (_, end, _), (next_start, _, _) in pairwise(whole)),
        SEVERAL_CODES: len({(offsets, label) for offsets, label, _ in coded}) < len(coded),
    }
    return {kind for kind in occurs if occurs[kind]}
