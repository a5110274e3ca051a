"""What the words around a site's name say of it, whichever tumour's site is sought."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from itertools import takewhile

from codifica.registry.findings import Finding
from codifica.registry.parts import BACKGROUND_PARTS
from codifica.registry.ranking import WORD_VALUE, Features
from codifica.registry.report import Report
from codifica.registry.site_names import SiteName

#: A site this near after a tumour is said of it.
_ATTACHED = 6
#: The words before a landmark, nearest first: "a 6 cm de la".
_DISTANCE = re.compile(r"(la |el )?del? [cm]m #( [,.] #)? a\b")
_ASIDE_CUES = frozenset({"spread", "margin", "clear", "hints"})


class ContextReader:
    def __init__(self, report: Report, findings: Sequence[Finding]) -> None:
        self._report, self._findings = report, findings
        self._starts = [finding.words.start for finding in findings]
        self._with_tumour = {its.segment for its in findings if not its.is_excluded}
        self._of_segments: dict[int, Features] = {}

    def __call__(self, name: SiteName) -> SiteName:
        """Fills the name's `context`, `owner` and `is_plain`."""
        report, cues, start = self._report, self._report.cues, name.words.start
        before, place = report.before(start, 7), bisect_right(self._starts, start)
        owner = self._findings[place - 1] if place else None
        if owner and (owner.segment != name.segment or start - owner.words.stop > _ATTACHED):
            owner = None
        context = {name.kind: 1, **(self._of_segments.get(name.segment) or self._of_segment(name.segment))}
        between = before
        if owner:
            between = before[: start - (owner.words.start if start < owner.words.stop else owner.words.stop)]
            if start - owner.words.stop <= 2:
                context["straight after a tumour"] = 1
        is_denied = not cues["denial"].isdisjoint(between) or "descarta" in before or "excluye" in before
        if is_denied or (owner and owner.is_excluded):
            context["denied"] = 1
        elif not cues["origin"].isdisjoint(before[:4] + report.tokens[name.words.stop : name.words.stop + 1]):
            context["origin"] = 1
        if not cues["spread"].isdisjoint(between):
            context["spread"] = 1
        if not cues["margin"].isdisjoint(between[:4]) or ("#" in before and _DISTANCE.match(" ".join(before))):
            context["margin"] = 1
        # In "metástasis hepática de carcinoma renal" and "metástasis de mama", the last site is the primary.
        if self._tells_of_spread(before) and before[0] not in ("de", "del"):
            lead = takewhile(lambda its: "oma" not in its and its not in cues["origin"], before)
            if self._tells_of_spread([*lead]):
                context["metastasis"] = 1
        if name.kind == "procedures":
            context["sample"] = 1
        if not cues["lesion"].isdisjoint(before):
            context["lesion"] = 1
        if start - report.segments[name.segment].body.start < 2:
            context["opens its sentence"] = 1
        if "," in between:
            context["in a list"] = 1
        if report.genre == "report":
            context |= self._of_neighbours(name, before)
        name.context, name.owner = context, owner
        name.is_plain = _ASIDE_CUES.isdisjoint(context) and report.parts[name.segment] not in BACKGROUND_PARTS
        return name

    def _of_neighbours(self, name: SiteName, before: list[str]) -> Features:
        """Return what a report's sentence is about, and the words on each side of the name."""
        report, number = self._report, name.segment
        after, part = report.after(name.words.stop, 3), report.parts[number]
        features: Features = {
            f"about {cue}": 1 for cue in ("nodes", "margin", "harmless", "advice") if report.has(number, cue)
        }
        if number in self._with_tumour or report.has(number, "lesion"):
            features[f"with a lesion, in {part}"] = 1
        features[f"{name.kind}, in {part}"] = 1
        features |= {f"follows {word[:6]}": WORD_VALUE for word in before[:3]}
        return features | {f"precedes {word[:6]}": WORD_VALUE for word in after if len(word) > 2}

    def _of_segment(self, segment: int) -> Features:
        cues, words = self._report.cues, self._report.vocabulary(segment)
        features = self._of_segments[segment] = {f"in {self._report.parts[segment]}": 1}
        for cue in ("location", "sample"):
            if not cues[cue].isdisjoint(words):
                features[cue] = 1
        if segment not in self._with_tumour and not cues["denial"].isdisjoint(words):
            features["clear"] = 1
        return features

    def _tells_of_spread(self, tokens: list[str]) -> bool:
        cues = self._report.cues
        return not (cues["metastasis"].isdisjoint(tokens) and cues["progression"].isdisjoint(tokens))
