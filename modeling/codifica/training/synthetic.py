"""Synthetic training data: known terms in the corpus's sentences, in report lines, and beside other terms' words."""

import random
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, cycle

from codifica.core.record import Document, Mention
from codifica.text.segmentation import segment
from codifica.text.words import Words, wording
from codifica.training.data import TrainingData
from codifica.training.wordlist import Wordlist

_FILLER = re.compile(r"\{(\w+)\}")
#: The shares of the texts that hold no term, and of the others that are a template rather than a corpus sentence.
_EMPTY_SHARE, _TEMPLATE_SHARE = 0.25, 0.6
#: The shares of the templates that are the first one, a term alone, and of the terms that take a variant.
_BARE_SHARE, _VARIANT_SHARE = 0.2, 0.2


def synthetic_texts(data: TrainingData, count: int, seed: int) -> list[Document]:
    """Make up annotated texts of one sentence or line. The models fold letter case, so none is put in capitals."""
    generator = random.Random(seed)
    wordlist, slots, terms = data.wordlist, list(_corpus_slots(data)), _shuffled_terms(data, generator)
    templates = [(text, group.attributes) for group in wordlist.templates for text in group.texts]
    if wordlist.label not in data.task.labels:
        templates = []
    if not data.terms() or not (slots or templates):
        return []
    texts = []
    for _ in range(count):
        if templates and generator.random() < _EMPTY_SHARE:
            texts.append(Document("", _filled(generator.choice(wordlist.lines), wordlist, generator)))
            continue
        if templates and (not slots or generator.random() < _TEMPLATE_SHARE):
            template, attributes = templates[0] if generator.random() < _BARE_SHARE else generator.choice(templates)
            text = _filled(template, wordlist, generator)
            slot = Mention(text.index("{}"), text.index("{}") + 2, "{}", wordlist.label, attributes=dict(attributes))
            sentence = Document("", text, [slot])
        else:
            sentence, slot = generator.choice(slots)
        term, code = next(terms)
        if generator.random() < _VARIANT_SHARE:
            term, code = with_variant(term, code, wordlist, generator)
        texts.append(_with_term(sentence, slot, term, code))
    return texts


def with_variant(term: str, code: str, wordlist: Wordlist, generator: random.Random) -> tuple[str, str]:
    """Return the term with the words of a variant that suits it, such as a grade, and the code that it then has."""
    suited = [v for v in wordlist.variants if v.terms.search(wording(term)) and v.codes.search(code)]
    if not suited:
        return term, code
    variant = generator.choice(suited)
    text = _filled(generator.choice(variant.texts), wordlist, generator)
    return text.replace("{}", term), variant.codes.sub(variant.becomes, code, 1)


def compounds(data: TrainingData) -> list[str]:
    """Return the terms with each variant that is written as one word with them, as in "exminero"."""
    prefixes = [(v.terms, text) for v in data.wordlist.variants for text in v.texts if re.search(r"\w\{\}", text)]
    return [text.format(term) for suits, text in prefixes for term, _ in data.terms() if suits.search(wording(term))]


def _filled(text: str, wordlist: Wordlist, generator: random.Random) -> str:
    return _FILLER.sub(lambda match: generator.choice(wordlist.fillers[match[1]]), text)


def _shuffled_terms(data: TrainingData, generator: random.Random) -> Iterator[tuple[str, str]]:
    """Yield the word list's terms and the terminology's in turn, endlessly, so that neither outnumbers the other."""
    listed = data.listed_terms()
    # A single word, above all an abbreviation, has no other word to give it away, so it comes more often.
    single_words = [(term, code) for term, code in listed if " " not in term]
    listed += single_words + [(term, code) for term, code in listed if term.isupper()]
    sources = [cycle(generator.sample(terms, len(terms))) for terms in (listed, data.official_terms()) if terms]
    return map(next, cycle(sources))


def _corpus_slots(data: TrainingData) -> Iterator[tuple[Document, Mention]]:
    """Yield each mention that is itself a term, in its sentence. Another term reads well in such a place."""
    known = {wording(term) for term, _ in data.terms()}
    # Only mentions with a template's attributes count: a doctor's place in a sentence suits no other occupation.
    kinds = [group.attributes for group in data.wordlist.templates] or [{}]
    for document in data.train:
        chosen = [m for m in document.mentions if wording(m.text) in known]
        chosen = [m for m in chosen if any(kind.items() <= m.attributes.items() for kind in kinds)]
        if not chosen:
            continue
        segmentation = segment(Words.from_text(document.text))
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


def synthetic_terms(data: TrainingData, count: int, seed: int) -> list[tuple[str, str]]:
    """Make up terms for a linker. About half take a variant, and the others replace a term inside a gold mention."""
    if not count or not (terms := data.terms()):
        return []
    generator, scheme, valid = random.Random(seed), data.task.scheme, set(data.task.codes)
    frames = sorted(set(_frames(data)))
    by_ending = defaultdict(list)
    for term, code in terms:
        by_ending[scheme.parts(code)[1:]].append((term, code))
    made = []
    for _ in range(count):
        if frames and generator.random() < 0.5:
            before, after, term_ending, mention_ending = generator.choice(frames)
            term, code = generator.choice(by_ending[term_ending])
            made.append((f"{before} {term} {after}", "".join([scheme.parts(code)[0], *mention_ending])))
        else:
            made.append(with_variant(*generator.choice(terms), data.wordlist, generator))
    return [(term, code) for term, code in made if code in valid]


def _frames(data: TrainingData) -> Iterator[tuple[str, str, tuple[str, ...], tuple[str, ...]]]:
    """Yield a frame for each mention whose longest known term gives it the first part of its code, such as a histology.

    A frame is the words before and after that term, and the remaining parts of the term's code and of the mention's.
    """
    known, parts = {wording(term): code for term, code in reversed(data.terms())}, data.task.scheme.parts
    for plain, code in {(wording(text), code) for text, code in data.coded_mentions()}:
        words = plain.split()
        spans = [(a, b) for a, b in combinations(range(len(words) + 1), 2) if " ".join(words[a:b]) in known]
        if spans and plain not in known:
            start, stop = max(spans, key=lambda span: span[1] - span[0])
            term_parts = parts(known[" ".join(words[start:stop])])
            if term_parts[0] == parts(code)[0]:
                yield " ".join(words[:start]), " ".join(words[stop:]), term_parts[1:], parts(code)[1:]
