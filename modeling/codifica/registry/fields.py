"""A tumour's grade, stage and side, each with the characters that state it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from codifica.registry.codes import is_among
from codifica.registry.findings import Finding
from codifica.registry.report import BACKGROUND_SECTIONS, Report
from codifica.registry.site_names import SiteName

_NUMBER = r"(?:[1-4]|iv|i{1,3})\b"
_ROMAN = {"i": "1", "ii": "2", "iii": "3", "iv": "4"}
_DEGREES = {"bien": "1", "ben": "1", "moder": "2", "mod": "2", "media": "2", "semi": "2"}
_DEGREE = r"(?:bien|ben|moderad\w+|mod \.|mod|medianamente|semi|pobre\w*|poco?|escasamente|mal)"
#: What may stand between "grado" and its number.
_SCALE = (
    r"histolog\w+|histopatolog\w+|de|del|la|y|segun|diferenciacion|combinado|global|final|total|tumoral|tumor|escala|sistema"
    r"|clasificacion|modificad[oa]|arquitectural|figo|oms|who|fnclcc|nottingham|scarff|bloom|richardson|elston|ellis|sbr"
    r"|broders|edmondson|steiner"
)
_GRADE = re.compile(
    rf"\b(?:{_DEGREE} (?:a|y|-|/) )?(?P<degree>{_DEGREE}) ?(?:- )?dif(?:erencia\w+|\b)"
    rf"|\bdiferenciacion (?:\w+ )?(?:: )?(?P<amount>buena|bien|moderad|pobre|escasa|poco)\w*"
    r"|\b(?P<none>indiferenciad[oa]|anaplasic[oa])\b"
    rf"|\b(?:(?:grado|grau|sbr|figo(?= [1-3]))(?: (?:{_SCALE})| [(),-]){{0,12}}?(?: :)? (?:g )?|g ?|gh )"
    rf"(?:{_NUMBER} [-/] )?(?P<number>{_NUMBER})(?! \+| [,.] \d| (?:mm|cm|puntos))"
    r"|\b(?:nottingham|sbr|richardson|elston)(?: [a-z]+| [(:,]){0,4}? (?P<sum>[3-9])\b(?! \+)"
)
#: Scales whose numbers are no histological grade.
_OTHER_SCALE = re.compile(
    r"gleason|isup|grupo|nuclear|fuhrman|furhman|regresion|ryan|mandard|miller|respuesta|budding|displasia|\b[cn]i[nc]\b"
    r"|toxicidad|fibrosis|esteatosis|clark|trg|actividad|estadio|neutropenia|astenia"
)
_UNGRADED = "8720-8790 9380-9489 9505-9539 9590-9999"
_PREFIX = r"(?:y ?[pc]|r ?p|[pcry])"
_NOTE = r"(?: ?\((?:sn|m|i[+-]|mi|mol[+-]|f|DCIS|CDIS|\d)\))*"
_STAGE = re.compile(
    rf"(?<![^\W\d])(?P<prefix>{_PREFIX})?(?P<T>T ?(?:is|mi|[0-4](?:mi|[a-e][1-3]?)?|[ax]){_NOTE})(?![^\W_])"
    rf"|(?<![^\W\d]){_PREFIX}?(?P<N>N ?(?:[0-3](?:mi|[a-c])?|x){_NOTE})(?![^\W_])"
    rf"|(?<![^\W\d]){_PREFIX}?(?P<M>M ?(?:[01][a-d]?|x))(?![^\W_])",
    re.IGNORECASE,
)
#: A quick test, which most sentences fail.
_MAY_BE_STAGE = re.compile(r"[TNMtnm](?i: ?[0-4x]|(?<=t)(?<![^\W\dpcry].) ?(?:is|mi|a))")
#: Without the spaces, a category's letter follows the last one's.
_RUN_ON = re.compile(r"(?i)(?:(?<=\d)|(?<=\d[a-e]|[TN][xa]|is|mi))(?=(?:y?p)?[NM][0-3x]|(?<!\d)c[NM][0-3x])")
_SIDE_REACH = 5
#: In words. It bounds the work on a text without punctuation.
_LONGEST_SENTENCE = 1000


class Stated(NamedTuple):
    value: str
    start: int
    end: int


def scope_of(finding: Finding, others: Sequence[Finding]) -> list[int]:
    """The segments that may describe a tumour, nearest first. `others` are the report's other tumours."""
    report, own = finding.report, finding.segment
    if report.genre == "case":
        return [own]
    taken = sorted(its.segment for its in others if its.segment != own)
    stop = next((number for number in taken if number > own), len(report.segments))
    earlier = () if taken and taken[0] < own else range(own - 1, -1, -1)
    specimens = (report.specimens[own], None) if taken else set(report.specimens)
    numbers = [*range(own, stop), *earlier]
    return [
        n
        for n in numbers
        if n == own or (report.sections[n] not in BACKGROUND_SECTIONS and report.specimens[n] in specimens)
    ]


def grade_of(finding: Finding, scope: Sequence[int]) -> Stated | None:
    """The highest of the nearest sentence that states one."""
    if finding.morphology[5] == "3" and not is_among(finding.morphology, _UNGRADED):
        for number in scope:
            if grades := list(_grades(finding.report, finding.report.segments[number].words[:_LONGEST_SENTENCE])):
                return max(grades, key=lambda grade: (grade[0], grade[1].value))[1]
    return None


def _grades(report: Report, words: range) -> Iterator[tuple[bool, Stated]]:
    """Each after whether it is stated outright, and not as a score."""
    text = report.plain(words)
    for found in _GRADE.finditer(text):
        if found["number"]:
            before = re.split(r"[,;()] (?=[a-z])", text[max(found.start() - 30, 0) : found.start()])[-1]
            after = re.split(r"[,;.]| (?:con|y|sin) ", text[found.end() : found.end() + 22])[0]
            if _OTHER_SCALE.search(f"{before}{found[0]}{after}"):
                continue
            value = _ROMAN.get(found["number"], found["number"])
        elif found["sum"]:
            value = "1" if found["sum"] < "6" else "2" if found["sum"] < "8" else "3"
        else:
            degree = (found["degree"] or found["amount"] or "").replace("buena", "bien")
            value = next((its for start, its in _DEGREES.items() if degree.startswith(start)), "3" if degree else "4")
        first = words.start + text.count(" ", 0, found.start())
        span = range(first, min(first + found[0].count(" ") + 1, words.stop))
        yield not found["sum"], Stated(value, *report.words.offsets(span))


def stage_of(report: Report, scope: Sequence[int]) -> Stated | None:
    """The categories may be on lines of their own. A bare T is a stage only with an N: it may be a vertebra."""
    stages: list[list[tuple[re.Match[str], int]]] = []
    for number in scope:
        if number not in report.categories:
            start, end = report.words.offsets(report.segments[number].words[:_LONGEST_SENTENCE])
            report.categories[number] = _categories(report.words.text[start:end], start)
        for found, offset in report.categories[number]:
            if found["T"]:
                stages.append([(found, offset)])
            elif stages and found.lastgroup not in [its.lastgroup for its, _ in stages[-1]]:
                stages[-1].append((found, offset))
    stages = [its for its in stages if its[0][0]["prefix"] or len(its) > 1]
    if not stages:
        return None
    # A summary line repeats the categories that the lines above it gave one by one.
    stage = max(stages, key=lambda its: ("c" not in (its[0][0]["prefix"] or "").lower(), len(its)))
    (first, start), (last, end) = stage[0], max(stage, key=lambda its: its[0].end() + its[1])
    value = (first["prefix"] or "").lower() + "".join(_spelled(its[str(its.lastgroup)]) for its, _ in stage)
    return Stated(value.replace(" ", ""), first.start() + start, max(last.end() + end, first.end() + start))


def _categories(text: str, start: int) -> list[tuple[re.Match[str], int]]:
    """Each with the offset of the text that it was found in."""
    categories = []
    for piece in _RUN_ON.split(text) if _MAY_BE_STAGE.search(text) else ():
        categories += [(found, start) for found in _STAGE.finditer(piece)]
        start += len(piece)
    return categories


def _spelled(category: str) -> str:
    return category[0].upper() + re.sub(r"x|\(..is\)", lambda found: found[0].upper(), category[1:].lower())


def side_of(finding: Finding, names: Sequence[tuple[SiteName, float]]) -> Stated | None:
    """`names` are those of the tumour's organ, each with the probability that it is about this tumour."""
    report = finding.report
    votes: dict[str, float] = defaultdict(float)
    evidence: dict[str, range] = {}
    specimens = (report.specimens[finding.segment], None)
    for name, probability in names:
        if report.genre == "report" and specimens[0] and report.specimens[name.segment] not in specimens:
            continue
        if (found := _side_near(report, name)) and not (found[0] == "bilateral" and _is_incidental(report, name)):
            votes[found[0]] += probability
            evidence.setdefault(*found)
    if not votes:
        return None if finding.is_metastasis or report.genre == "case" else _only_side(finding)
    side = max(votes, key=votes.__getitem__)
    return Stated(side, *report.words.offsets(evidence[side]))


def _is_incidental(report: Report, name: SiteName) -> bool:
    """Both ovaries are scanned, and removed, for a tumour in one."""
    return name.kind == "procedures" or (
        report.genre == "report" and report.sections[name.segment] in BACKGROUND_SECTIONS
    )


def _side_near(report: Report, name: SiteName) -> tuple[str, range] | None:
    words = name.words
    # The lung has a middle lobe on one side only, and MI is a breast only beside a quadrant or a biopsy.
    if name.key == "C34.2" or (
        name.key[:3] == "C50" and "mi" in report.tokens[max(words.start - 1, 0) : words.stop + 2]
    ):
        return "right" if name.key == "C34.2" else "left", words
    if initial := {"D": "right", "I": "left"}.get("".join(report.words.forms[words.stop : words.stop + 1])):
        return initial, range(words.stop, words.stop + 1)
    stop = words.stop + len(report.after(words.stop, _SIDE_REACH))
    for word in range(max(words.start - 1, 0), stop):
        sides = ("bilateral",) if word < words.start else ("right", "left", "bilateral")
        if side := next((side for side in sides if report.tokens[word] in report.cues[side]), None):
            return side, range(word, word + 1)
        if word >= words.stop and report.tokens[word] in ("con", "y", "que", "sin"):
            break
    return None


def _only_side(finding: Finding) -> Stated | None:
    """The one side that its specimen has, as in "Lateralidad: derecha". A node's side is not the tumour's."""
    report, specimens = finding.report, (finding.report.specimens[finding.segment], None)
    sides: dict[str, int] = {}
    for number, segment in enumerate(report.segments):
        if (
            report.specimens[number] in specimens
            and not report.has(number, "aspect")
            and not report.has(number, "background")
        ):
            sides |= {
                side: w for w in segment.words for side in ("right", "left") if report.tokens[w] in report.cues[side]
            }
    stated = [Stated(side, *report.words.offsets(range(word, word + 1))) for side, word in sides.items()]
    return stated[0] if len(stated) == 1 else None
