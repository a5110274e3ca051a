"""What the text asserts of a mention: whether it is denied, doubted, a relative's, past, or only supposed."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import groupby, pairwise, takewhile

from codifica.core.record import REFERENTS, Mention
from codifica.core.task import NO_LOCAL_RULES, LocalRules
from codifica.pipeline.analysis import Analysis
from codifica.pipeline.cues import CLAUSE_MARKS, MASK, Passage, Scope, cues_with, find_scopes
from codifica.pipeline.tags import Span
from codifica.text.segmentation import Segment, Segmentation

_ADJECTIVE = re.compile(r"\w{3,}(ble|nte|iv[oa]|os[oa]|ic[oa]|ad[oa]|al|[ln]ar|dor|dora)s?")
#: A TNM stage that denies distant metastasis, or leaves it open. CANTEMIST's annotators code it as one all the same.
_STAGE_MENTION = re.compile(
    r"([cpyru]*[TN]\s?([\dx]|is|a\b|an).{0,30}?|[cpy]*)M\s?(?:(?P<negated>[0o])|(?P<uncertain>x))", re.I | re.S
)


def flag_mentions(analyses: Sequence[Analysis], rules: LocalRules = NO_LOCAL_RULES, by_class: bool = True) -> None:
    """Run the `assertion` stage. `by_class` lets a mention's `class` say whose it is."""
    for analysis in analyses:
        assert analysis.segmentation is not None, "the segmentation stage comes first"
        masked = {word for span in analysis.mentions for word in span.own_words}
        assert_mentions(analysis.segmentation, analysis.mentions, rules, masked, by_class)


def assert_mentions(
    segmentation: Segmentation,
    mentions: Mapping[Span, Mention],
    rules: LocalRules,
    masked: set[int],
    by_class: bool = True,
    by_section: bool = True,
) -> None:
    """Set the mentions' flags and, if `by_section`, their sections. No `masked` word is taken for a cue."""
    cues = cues_with(rules)
    for index, spans in groupby(mentions, lambda span: segmentation.index(span.words.start)):
        passage = Passage(segmentation.words, read_with(segmentation, index), masked, cues)
        by_token = defaultdict(list)
        for scope in find_scopes(passage):
            for place in scope.tokens:
                by_token[place].append(scope)
        section = segmentation.segments[index].section if by_section else None
        for span in spans:
            mention, scopes = mentions[span], []
            if by_token and (places := [passage.places[word] for word in span.own_words if word in passage.places]):
                tokens = range(places[0], places[-1] + 1)
                near = {scope for place in tokens for scope in by_token[place]}
                scopes = [scope for scope in near if _governs(scope, tokens, passage)]
            mention.section = section
            _set_flags(mention, scopes, passage, by_class)


def read_with(segmentation: Segmentation, index: int) -> list[Segment]:
    """Return a segment with what is read beside it: a list item's header, or the value on the line after a label."""
    segment, following = segmentation.segments[index], segmentation.segments[index + 1 : index + 2]
    if segment.header is not None:
        return [segment.header, segment]
    is_label = following and following[0].header is segment and len(segment.body) < 30
    return [segment, *following] if is_label else [segment]


def _set_flags(mention: Mention, scopes: Sequence[Scope], passage: Passage, by_class: bool) -> None:
    flags = {scope.flag for scope in scopes}
    if mention.section == "family_history":
        flags.add("family")
    if mention.section == "history" and not any(cue.kind == "present" for cue in passage.cues.values()):
        flags.add("historical")
    # What follows a mention has the last word: "sospecha de linfoma, descartada".
    if "uncertain" in flags and ("confirmed" in flags or any(s.flag == "negated" and s.is_backward for s in scopes)):
        flags.discard("uncertain")
    if stage := _STAGE_MENTION.fullmatch(mention.text):
        flags = flags - {"negated", "uncertain"} | {str(stage.lastgroup)}
    # A model that says whose mention it is knows better than the cues.
    whose = mention.attributes.get("class")
    is_family = whose == "FAMILIAR" if by_class and whose in REFERENTS else "family" in flags
    # A model that learned an attribute of a flag's name keeps its own value.
    add = mention.attributes.setdefault
    add("negated", "negated" in flags and "uncertain" not in flags)
    add("uncertain", "uncertain" in flags)
    add("family", is_family)
    add("historical", "historical" in flags and not is_family and "hypothetical" not in flags)
    add("hypothetical", "hypothetical" in flags)


def _governs(scope: Scope, mention: range, passage: Passage) -> bool:
    """Return whether a scope that touches a mention is about the mention itself."""
    if scope.flag == "family":
        after = list(takewhile(lambda word: word not in CLAUSE_MARKS, passage.tokens[mention.stop : mention.stop + 4]))
        return {"de", "del"}.isdisjoint(after) or passage.classes["owner"].isdisjoint(after)
    if scope.cue.kind == "date":
        return True
    if scope.is_backward:
        return _is_subject(scope, mention, passage)
    if scope.cue.kind == "count":
        return not _is_taken_for_granted(passage.tokens[scope.tokens.start : mention.start], passage)
    if scope.cue.kind == "cessation" or mention.start not in scope.tokens:
        return False
    return scope.flag in ("historical", "hypothetical") or _is_object(scope, mention, passage)


def _is_subject(scope: Scope, mention: range, passage: Passage) -> bool:
    """Return whether a cue that follows a mention, as in "metástasis: no", is said of the mention."""
    after, classes = passage.tokens[mention.stop : scope.tokens.stop], passage.classes
    if scope.cue.kind == "post_negative":
        return not after
    # In "carcinoma en los bordes: no", the margins are only the place, and not the subject.
    subjects = [word for before, word in pairwise(["", *after]) if before != "en" and before not in classes["article"]]
    has_other_subject = classes["other_subject"].intersection(subjects if scope.flag == "negated" else after)
    if has_other_subject and scope.cue.kind != "versus":
        return False
    if scope.flag == "historical":
        return MASK not in after
    return not _is_taken_for_granted(passage.tokens[scope.tokens.start : mention.start], passage)


def _is_object(scope: Scope, mention: range, passage: Passage) -> bool:
    """Return whether a mention is what the cue before it governs, as in "no se observa metástasis"."""
    tokens, classes = passage.tokens, passage.classes
    before = tokens[scope.tokens.start : mention.start]
    if before[:1] == ["en"] and MASK not in before and before[-1] not in classes["article"] | {"su", "sus"}:
        before = before[-1:]
    # Each item of a list stands alone.
    joiners = (",", ":", "o", "ni", "u", "y")
    is_differential = scope.cue.kind == "differential"
    cuts = [place + 1 for place, word in enumerate(before) if word in joiners or (is_differential and word == "con")]
    item = before[cuts[-1] :] if cuts else before
    if _is_taken_for_granted(item, passage):
        return False
    # In "carcinoma no queratinizante metastásico", only the adjective is denied.
    is_bare = tokens[scope.cue.start : scope.cue.stop] == ["no"] and not cuts
    denies_adjective = is_bare and item and _ADJECTIVE.fullmatch(item[0])
    if denies_adjective and not passage.is_any(item[0], "evidence", "participle", "verb"):
        return False
    link = next((word for word in reversed(item) if word not in classes["determiner"]), "")
    if link not in classes["preposition"] or link in ("de", "d") or (len(item) == 1 and link != "en"):
        return True
    return link != "en" and (MASK in item or scope.flag == "uncertain" or bool(classes["evidence"].intersection(item)))


def _is_taken_for_granted(before: Sequence[str], passage: Passage) -> bool:
    """Return whether the words before a mention presuppose it, as in "sin cambios en las metástasis"."""
    classes = passage.classes
    *_, second_last, last = ["", "", *before]
    if last in classes["presupposing"] or (second_last in classes["preposition"] and last in classes["article"]):
        return True
    # An event in an adjunct is only where or when: "sin evidencia en el control de metástasis".
    return not classes["event"].isdisjoint(takewhile(lambda word: word not in ("en", "tras"), before))
