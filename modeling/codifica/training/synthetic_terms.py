"""Synthetic terms for the linker: known terms with words that it has seen beside other terms."""

import random
from collections.abc import Iterator
from itertools import combinations

from codifica.text.words import wording
from codifica.training.data import TrainingData
from codifica.training.synthetic import varied


def synthetic_terms(data: TrainingData, count: int, seed: int) -> list[tuple[str, str]]:
    """About half take a variant of the word list. The others take the place of a term inside a gold mention."""
    if not count or not (terms := data.terms()):
        return []
    generator, scheme, valid = random.Random(seed), data.task.scheme, set(data.task.codes)
    frames = sorted(set(_frames(data)))
    by_behaviour: dict[tuple[str, ...], list[tuple[str, str]]] = {}
    for term, code in terms:
        by_behaviour.setdefault(scheme.parts(code)[1:], []).append((term, code))
    made = []
    for _ in range(count):
        if frames and generator.random() < 0.5:
            before, after, inner, outer = generator.choice(frames)
            term, code = generator.choice(by_behaviour[inner])
            made.append((f"{before} {term} {after}", "".join([scheme.parts(code)[0], *outer])))
        else:
            made.append(varied(*generator.choice(terms), data.wordlist, generator))
    return [(term, code) for term, code in made if code in valid]


def _frames(data: TrainingData) -> Iterator[tuple[str, str, tuple[str, ...], tuple[str, ...]]]:
    """Of each mention whose longest known term gives it the first part of its code.

    They are the words before and after that term, and the other parts of the term's code and of the mention's.
    """
    known, parts = {wording(term): code for term, code in reversed(data.terms())}, data.task.scheme.parts
    for plain, code in {(wording(text), code) for text, code in data.coded_mentions()}:
        words = plain.split()
        spans = [(a, b) for a, b in combinations(range(len(words) + 1), 2) if " ".join(words[a:b]) in known]
        if spans and plain not in known:
            start, stop = max(spans, key=lambda span: span[1] - span[0])
            inner = parts(known[" ".join(words[start:stop])])
            if inner[0] == parts(code)[0]:
                yield " ".join(words[:start]), " ".join(words[stop:]), inner[1:], parts(code)[1:]
