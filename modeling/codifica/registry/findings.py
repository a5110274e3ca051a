"""The tumours that a text names: the model's mentions, and the listed terms that the model passed over."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress, count, pairwise, repeat

from codifica.core.record import FLAGS, Mention, has_flag
from codifica.core.schemes import SCHEMES
from codifica.pipeline.analysis import Analysis
from codifica.pipeline.tags import Span
from codifica.registry.codes import FIRST_HISTOLOGY, UNKNOWN_SITE, is_among, is_listed, is_malignant, may_be_same_type
from codifica.registry.morphology import Description, Term, as_recorded, bundled_terms, in_current_edition
from codifica.registry.parts import UNREAD_PARTS
from codifica.registry.report import Report
from codifica.text.words import memoized

_DESCRIPTION_WORDS, _WORDS_AFTER_VAGUE, _SUBTYPE_LINES = 24, 6, 3
#: A model's code for a wording that no term matches is taken only with this score, or with a root of cancer.
_SURE_MORPHOLOGY = 0.6
_CANCER_ROOT = re.compile(r"carcinom|melanom|sarcoma|li[nm]foma|leucemia|mieloma|blastoma|metast|malign|^cancer")
_has_cancer_root: Callable[[str], bool] = memoized(lambda word: _CANCER_ROOT.search(word) is not None)


@dataclass(eq=False)
class Finding:
    """One place where a text names a tumour, whether it diagnoses, denies or only recalls it."""

    report: Report
    words: range
    mention: Mention | None
    description: Description = field(default_factory=Description)
    #: The terms that the description matches, best first.
    terms: list[Term] = field(default_factory=list)
    #: True if the code comes from the user's own terms, which no rule overrides.
    is_user_coded: bool = False
    #: True in a wording such as "adenocarcinoma, que corresponde a una metástasis".
    is_called_metastasis: bool = False
    #: True if the tumour has metastasised, which makes one of uncertain behaviour malignant.
    has_spread: bool = False
    #: Any of `negated`, `uncertain`, `family`, `historical` and `hypothetical`.
    flags: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.sentence = self.report.segmentation.index(self.words.start)
        self.part = self.report.parts[self.sentence]
        self.tokens = self.report.tokens[self.words.start : self.words.stop]
        self.model_code, self.score = (str(self.mention.code), self.mention.score or 0) if self.mention else ("", 0.0)
        self._by_site: dict[str, str] = {}
        self.morphology = self.morphology_at(UNKNOWN_SITE)
        self.behaviour, self.is_malignant = self.morphology[5], is_malignant(self.morphology)
        self.has_histology = self.morphology > FIRST_HISTOLOGY

    def term_at(self, site: str) -> Term | None:
        """Return the term that gives the morphology at a site, or None if the model's code gives it."""
        for term in self.terms:
            if not term.sites or is_among(site, term.sites):
                break
        else:
            return None
        if self.report.is_case and self.score >= _SURE_MORPHOLOGY and is_listed(term.code, "unspecific"):
            # The model knows better where it has read a word that no term has.
            predicted, is_known = in_current_edition(self.model_code), bundled_terms().is_known
            is_narrower = may_be_same_type(predicted, term.code) and not is_listed(predicted, "unspecific")
            if is_narrower and any(len(word) > 6 and not is_known(word) for word in self.tokens):
                return None
        return term

    def morphology_at(self, site: str) -> str:
        """Return the morphology at a site, which may decide it: "carcinoma papilar" is 8260 in the thyroid."""
        if site not in self._by_site:
            if self.is_user_coded:
                morphology = as_recorded(self.model_code)
            elif (term := self.term_at(site)) and term.code:
                morphology = self.description.morphology(term)
            else:
                morphology = in_current_edition(self.model_code or "8000/1")
            self._by_site[site] = f"{morphology[:4]}/3" if self.has_spread and morphology[5] == "1" else morphology
        return self._by_site[site]

    @cached_property
    def specimen(self) -> str | None:
        return None if self.report.is_case else self.report.specimens.at(self.words.start, self.sentence)

    @property
    def is_excluded(self) -> bool:
        return "negated" in self.flags or "family" in self.flags

    @property
    def opens_line(self) -> bool:
        sentence = self.report.sentences[self.sentence]
        return sentence.opens_item and self.words.start == sentence.body.start

    @cached_property
    def is_unlisted(self) -> bool:
        """Return whether only the model takes the words for a tumour's name, perhaps by a likeness of spelling."""
        if self.terms or self.is_user_coded or not self.has_histology:
            return False
        is_sure_word = len(self.words) == 1 and self.score >= _SURE_MORPHOLOGY
        # A case is not written in capitals, so there they mark an abbreviation.
        is_in_capitals = self.report.is_case and self.report.words.forms[self.words.start].isupper()
        is_abbreviation = len(self.tokens[0]) <= 5 and (is_sure_word or is_in_capitals)
        return not (is_abbreviation or any(map(_has_cancer_root, self.tokens)))

    @cached_property
    def is_vague(self) -> bool:
        """Return whether the words say neither a histology nor that it is a cancer, as "tumor" does not."""
        if self.has_histology or any(term.code > FIRST_HISTOLOGY for term in self.terms):
            return False
        # Case reports taught the model to code "lesión hepática" as a metastasis.
        is_guess = self.model_code[5:6] == "6" and not (self.is_user_coded or self.terms or "tumor" in self.tokens[-1])
        names_cancer = any(map(_has_cancer_root, self.tokens)) or self.report.any_cue("metastasis", self.tokens)
        return not self.is_malignant or (is_guess and not names_cancer)

    @cached_property
    def is_metastasis(self) -> bool:
        """Return whether the finding is worded as a metastasis. In "carcinoma con metástasis", the carcinoma is not."""
        report, tokens = self.report, self.tokens + self.report.after(self.words.stop, 3)
        if "con" in tokens:
            tokens = tokens[: tokens.index("con")]
        elif "krukenberg" in tokens or (self.model_code[5:6] == "6" and not (self.has_histology or report.is_case)):
            return True
        return self.is_called_metastasis or report.any_cue("metastasis", tokens + report.before(self.words.start, 6))


def find_findings(analysis: Analysis, report: Report) -> list[Finding]:
    """Return a text's findings in order, each with the flags of what the text asserts of it."""
    findings = [finding for finding in _named_tumours(analysis, report) if finding.part not in UNREAD_PARTS]
    mentions, unflagged = [], {}
    for finding in findings:
        mention = finding.mention
        # A report is read again, because taking out its furniture may have joined a denial to its object.
        if mention is None or not report.is_case:
            attributes = mention.attributes if mention else {}
            learned: dict[str, str | bool] = {name: text for name, text in attributes.items() if isinstance(text, str)}
            mention = Mention(0, 0, report.words.quote(finding.words), "", attributes=learned)
            unflagged[Span(finding.words, "")] = mention
        mentions.append(mention)
    report.set_flags(unflagged, {word for finding in findings for word in finding.words})
    for finding, mention in zip(findings, mentions, strict=True):
        for flag in filter(mention.attributes.get, FLAGS):
            if has_flag(mention, flag):
                finding.flags.add(flag)
    for finding, later in pairwise(findings):
        if later.sentence - finding.sentence <= 1 and not later.is_excluded:
            is_equated = report.any_cue("metastasis", later.tokens) and report.follows_cue(later.words, "equated", 3)
            finding.is_called_metastasis = is_equated or "krukenberg" in later.tokens
    return _with_spread(findings, report.is_case)


def _with_spread(findings: list[Finding], is_case: bool) -> list[Finding]:
    """Make a tumour of uncertain behaviour malignant, if it is called metastatic or no other can have spread."""
    affirmed = [finding for finding in findings if not finding.flags and not finding.is_user_coded]
    uncertain = [tumour for tumour in affirmed if tumour.behaviour == "1" and tumour.has_histology and tumour.terms]
    if not uncertain:
        return findings
    cancers = [finding for finding in affirmed if finding.behaviour == "3"]
    # Only the word "metástasis" counts, since the implants of a borderline tumour are none.
    has_metastases = any(cancer.tokens[0].startswith("metast") for cancer in cancers)
    is_only_source = is_case and has_metastases and not any(cancer.has_histology for cancer in cancers)
    spread = {tumour.morphology for tumour in uncertain if is_only_source or tumour.tokens[0].startswith("metast")}
    return [replace(finding, has_spread=True) if finding.morphology in spread else finding for finding in findings]


def _named_tumours(analysis: Analysis, report: Report) -> Iterator[Finding]:
    """Yield a finding for each noun that a term begins with, and for each mention that has no such noun."""
    touching = report.words.touching
    # For each word of a mention: the mention's words, the mention, and whether its code is the user's own.
    mention_at: dict[int, tuple[range, Mention, bool]] = {}
    for span, mention in analysis.mentions.items():
        if SCHEMES["icdo"].fits(mention.code or ""):
            words = touching(mention.start, mention.end)
            mention_at |= dict.fromkeys(words, (words, mention, span in analysis.overridden))
    user_coded = {word for span in analysis.overridden for word in touching(*analysis.words.offsets(span.words))}
    # The model was trained on cases, so there it is trusted to find all but the plainest names of cancer.
    may_begin = _has_cancer_root if report.is_case else bundled_terms().may_begin
    stop = 0
    for start in sorted({*compress(count(), map(may_begin, report.tokens)), *mention_at}):
        if start < stop:
            continue
        if start in mention_at:
            words, mention, is_user_coded = mention_at[start]
            rest = range(start, words.stop)
            finding = None if is_user_coded else _term_in_mention(report, rest, mention)
            finding = finding or Finding(report, rest, mention, is_user_coded=is_user_coded)
            # What is left of the mention is a finding of its own only if it names another tumour.
            for word in words:
                mention_at.pop(word, None)
        else:
            finding = None if start in user_coded else _term_at_noun(report, start, range(start, start), None)
        if finding:
            stop = finding.words.stop
            # The term of a lesion that is no tumour has no code.
            if not finding.terms or finding.terms[0].code:
                yield finding


def _term_in_mention(report: Report, words: range, mention: Mention) -> Finding | None:
    """Return the finding of a mention's first term. In "tumor maligno de tipo sarcoma", the vague one is skipped."""
    terms = bundled_terms()
    for noun in words:
        is_noun = noun == words.start or terms.may_begin(terms.respell(report.tokens[noun]))
        if is_noun and (finding := _term_at_noun(report, noun, words, mention)):
            later_nouns = (word for word in report.tokens[noun + 1 : words.stop] if "oma" in word)
            if finding.terms[0].code[:3] != "800" or not any(map(_has_cancer_root, later_nouns)):
                return finding
    return None


def _term_at_noun(report: Report, noun: int, mention_words: range, mention: Mention | None) -> Finding | None:
    """Return the finding of the term that begins at a noun, if any. With no mention, `mention_words` is empty."""
    terms, sentence, stop = bundled_terms(), report.segmentation.index(noun), mention_words.stop
    # Half of a case's mentions are "tumor" or "metástasis", and the model's mention has any type that follows closely.
    is_vague = report.is_case and mention is not None and str(mention.code) < FIRST_HISTOLOGY
    reach = stop + _WORDS_AFTER_VAGUE if is_vague else noun + _DESCRIPTION_WORDS
    forms = report.words.forms[noun : min(report.sentences[sentence].words.stop, reach)]
    # "B5" is a category of cancer, and also the name of a block.
    if report.tokens[noun] == "b" and report.any_cue("block", report.before(noun, 2)):
        return None
    if report.tokens[noun] == "ca":
        # Before a number it is a marker or a level of calcium.
        if not next((form for form in forms[1:3] if form not in ".-"), "").isalpha():
            return None
        forms[0] = "carcinoma"
    description = terms.describe(forms, stop - noun)
    if not report.is_case:
        _add_subtype_lines(description, forms[0], report, sentence)
    if not (matching := terms.matching(description)):
        return None
    places = description.aside | description.affirmed
    named = matching[0].stems | ({"invasor", "situ"} & description.affirmed.keys())
    length = 1 + max(map(places.get, named, repeat(0)))
    # The model's mention may run on into the name of another tumour.
    other_nouns = [noun + place for stem, place in description.aside.items() if place >= length and stem in terms.nouns]
    stop = max(min([stop, *other_nouns]), noun + length)
    return Finding(report, range(mention_words.start, stop), mention, description, matching)


def _add_subtype_lines(description: Description, noun: str, report: Report, sentence: int) -> None:
    """Add to a description the fields under its sentence that go on describing the tumour: "Subtipo: nodular"."""
    terms = bundled_terms()
    for line in report.sentences[sentence + 1 : sentence + 1 + _SUBTYPE_LINES]:
        tokens = report.tokens[line.body.start : line.words.stop]
        if any(word.endswith("oma") for word in filter(terms.may_begin, tokens)):
            return
        if report.any_cue("subtype", tokens[:1]):
            start = line.values[0] if line.values else line.body.start
            further = terms.describe([noun, *report.words.forms[start : line.words.stop]])
            for stem in further.affirmed | further.aside:
                description.affirmed.setdefault(stem, 0)
