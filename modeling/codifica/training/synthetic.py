"""Synthetic training text: known terms in the corpus's own sentences, and beside words that they have been seen with."""

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, cycle

from codifica.core.record import Document, Mention
from codifica.text.segmentation import segment
from codifica.text.words import Words, wording
from codifica.training.data import TrainingData
from codifica.training.wordlists import Wordlist

# MERGED Synthetic training text: terms in the corpus's own sentences, and in lines such as reports have.

_FILLER = re.compile(r"\{(\w+)\}")
#: Of the texts with a term: those that are a line of the word list and not a sentence of the corpus.
_TEMPLATE_SHARE = 0.6
_BARE_SHARE = 0.2
_VARIANT_SHARE = 0.2
_EMPTY_SHARE = 0.25


def synthetic_texts(data: TrainingData, count: int, seed: int) -> list[Document]:
    """Each is one sentence or line. The models fold letter case, so none is written in capitals."""
    generator = random.Random(seed)
    wordlist, slots = data.wordlist, _corpus_slots(data)
    terms = _shuffled_terms(data, generator)
    templates = [(text, its.attributes) for its in wordlist.templates for text in its.texts]
    if wordlist.label not in data.task.labels:
        templates = []
    texts = []
    for _ in range(count if data.terms() and (slots or templates) else 0):
        if templates and generator.random() < _EMPTY_SHARE:
            texts.append(Document("", _filled(generator.choice(wordlist.lines), wordlist, generator)))
            continue
        if templates and (not slots or generator.random() < _TEMPLATE_SHARE):
            text, attributes = templates[0] if generator.random() < _BARE_SHARE else generator.choice(templates)
            start = (text := _filled(text, wordlist, generator)).index("{}")
            slot = Mention(start, start + 2, "{}", wordlist.label, attributes=dict(attributes))
            sentence = Document("", text, [slot])
        else:
            sentence, slot = generator.choice(slots)
        term, code = next(terms)
        if generator.random() < _VARIANT_SHARE:
            term, code = varied(term, code, wordlist, generator)
        texts.append(_with_term(sentence, slot, term, code))
    return texts


def varied(term: str, code: str, wordlist: Wordlist, generator: random.Random) -> tuple[str, str]:
    """The term with the words of a variant that suits it, such as a grade, and the code that it then has."""
    suited = [its for its in wordlist.variants if its.terms.search(wording(term)) and its.codes.search(code)]
    if not suited:
        return term, code
    variant = generator.choice(suited)
    text = _filled(generator.choice(variant.texts), wordlist, generator)
    return text.replace("{}", term), variant.codes.sub(variant.becomes, code, 1)


def compounds(data: TrainingData) -> list[str]:
    """The terms with each variant that is written as one word with them, as in "exminero"."""
    texts = [(its.terms, text) for its in data.wordlist.variants for text in its.texts if re.search(r"\w\{\}", text)]
    return [text.format(term) for suits, text in texts for term, _ in data.terms() if suits.search(wording(term))]


def _filled(text: str, wordlist: Wordlist, generator: random.Random) -> str:
    return _FILLER.sub(lambda found: generator.choice(wordlist.fillers[found[1]]), text)


def _shuffled_terms(data: TrainingData, generator: random.Random) -> Iterator[tuple[str, str]]:
    """The word list's terms and the terminology's in turn, so that neither outnumbers the other."""
    listed = data.listed_terms()
    # A single word, above all an abbreviation, has no other word to give it away.
    listed += [(term, code) for term, code in listed if " " not in term] + [its for its in listed if its[0].isupper()]
    lists = [cycle(generator.sample(its, len(its))) for its in (listed, data.official_terms()) if its]
    return (next(its) for its in cycle(lists))


def _corpus_slots(data: TrainingData) -> list[tuple[Document, Mention]]:
    """The mentions that are themselves terms, each in its sentence. Another term reads well in such a place."""
    known = {wording(term) for term, _ in data.terms()}
    # A doctor's place in a sentence does not suit any other occupation.
    kinds = [its.attributes.items() for its in data.wordlist.templates] or [{}.items()]
    slots: list[tuple[Document, Mention]] = []
    for document in data.train:
        chosen = [m for m in document.mentions if wording(m.text) in known]
        if chosen := [m for m in chosen if any(kind <= m.attributes.items() for kind in kinds)]:
            slots += _in_sentences(document, chosen)
    return slots


def _in_sentences(document: Document, chosen: Sequence[Mention]) -> Iterator[tuple[Document, Mention]]:
    segmentation = segment(Words.of(document.text))
    words = segmentation.words
    for mention in chosen:
        start, end = words.offsets(segmentation.enclosing(words.touching(mention.start, mention.end)))
        inside = [m for m in document.mentions if m.start < end and m.end > start]
        overlapping = [m for m in inside if m.start < mention.end and m.end > mention.start]
        if len(overlapping) == 1 and all(start <= m.start and m.end <= end and not m.fragments for m in inside):
            moved = [_moved(m, -start) for m in inside]
            yield Document("", document.text[start:end], moved), moved[inside.index(mention)]


def _moved(mention: Mention, distance: int) -> Mention:
    return replace(mention, start=mention.start + distance, end=mention.end + distance)


def _with_term(sentence: Document, slot: Mention, term: str, code: str) -> Document:
    growth = len(term) - (slot.end - slot.start)
    filled = replace(slot, end=slot.end + growth, text=term, code=code)
    mentions = [filled if m is slot else _moved(m, growth if m.start >= slot.end else 0) for m in sentence.mentions]
    return Document("", sentence.text[: slot.start] + term + sentence.text[slot.end :], mentions)


# MERGED Synthetic terms for the linker: known terms with words that it has seen beside other terms.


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
