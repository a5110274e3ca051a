// What each decision does to a record. A draft is a copy that has its rejected mentions among the others.
import { ageIn, asMorphology, editChecks, failing, isReportable, sexIn } from "./checks.js";
import { describe, fieldsBeside, inCurrentEdition, isPaired, normalisedTnm } from "./codes.js";
import { phrases, registry, vocabulary } from "./data.js";
import { excerpt } from "./strings.js";
/** @import { Fact, Mention, NoteRecord, ScoredCode, Span, Tumour, TumourField } from "./types.js" */

/** The decisions on a mention, weakest first. */
const DECISIONS = [undefined, "rejected", "accepted", "corrected", "recoded", "added"];
/** The fields that may differ between two records of the same decisions. */
const NOT_LABELS = ["text", "columns", "description", "reviewer", "reviewed_at"];
/** The class of a mention that is about a relative. */
const RELATIVE = "FAMILIAR";
/** The model's doubts that a coder settles by choosing a field's value. */
const DOUBTS_BY_FIELD = {
  topography: [
    "the site is in doubt",
    "only the tumour's type implies the site",
    "a carcinoma at this site is often a metastasis",
  ],
  laterality: ["the side is in doubt"],
  grade: ["the grade is in doubt"],
  tnm: ["the stage is in doubt"],
  metastatic: ["it is unclear whether the sample is a metastasis"],
  morphology: [
    "the morphology is in doubt",
    "the diagnosis is not stated as certain",
    "it is unclear whether the text diagnoses a cancer",
  ],
};

/** @type {(a: Span, b: Span) => number} */
const inTextOrder = (a, b) => a.start - b.start || a.end - b.end;
/** @type {(a: Span, b: Span) => boolean} */
export const isSameSpan = (a, b) => a.start === b.start && a.end === b.end;

/**
 * Return a record's mentions in text order, the rejected ones included.
 * @param {NoteRecord} record
 */
export const allMentions = (record) => [...record.mentions, ...(record.rejected ?? [])].sort(inTextOrder);

/** @param {Mention} mention */
export const isRejected = ({ review }) => review === "rejected";
/** @type {(mention: Mention, flag: string) => boolean} */
const hasFlag = ({ attributes }, flag) =>
  vocabulary.flagValues[flag].includes(String(attributes?.[flag]).toLowerCase());

/**
 * Return whether the text says that the patient has what is mentioned.
 * @param {Mention} mention
 */
function isAffirmed(mention) {
  return Object.entries(vocabulary.affirmedAttributes).every(([name, value]) =>
    value ? (mention.attributes?.[name] ?? value) === value : !hasFlag(mention, name),
  );
}

/**
 * Return whether a mention overlaps the evidence for a tumour's morphology.
 * @param {Tumour} tumour
 * @param {Mention} mention
 */
export function restsOn({ evidence = [] }, mention) {
  return evidence.some(({ field, start, end }) => field === "morphology" && start < mention.end && mention.start < end);
}

/** @type {(tumour: Tumour, field: string) => Span | undefined} */
export const evidenceFor = (tumour, field) => tumour.evidence?.find((evidence) => evidence.field === field);

/**
 * Return whether two records hold the same decisions, whoever wrote them down and in whatever order of fields.
 * @param {NoteRecord} first
 * @param {NoteRecord} second
 */
export function haveSameLabels(first, second) {
  /** @type {(key: string, value: unknown) => unknown} */
  const canonical = (key, value) => {
    if (NOT_LABELS.includes(key) || value == null || value === "") return undefined;
    if (Array.isArray(value)) return value.length ? value : undefined;
    if (typeof value !== "object") return value;
    return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
  };
  return JSON.stringify(first, canonical) === JSON.stringify(second, canonical);
}

/**
 * Return the checks whose failure should stop a coder who is about to mark the note done.
 * @param {Tumour} tumour
 * @param {NoteRecord} record
 */
export function objectionsTo(tumour, record) {
  /** @param {Mention} mention */
  const isDenied = (mention) =>
    isRejected(mention) || (mention.review && (hasFlag(mention, "negated") || hasFlag(mention, "family")));
  const basis = allMentions(record).filter((mention) => restsOn(tumour, mention));
  const isBaseless = basis.length > 0 && basis.every(isDenied);
  return {
    ...editChecks(tumour, sexIn(record.columns), ageIn(record.columns)),
    "the stage is not written as TNM": normalisedTnm(tumour.tnm ?? "") === null,
    "a reviewer changed the mentions that it rests on": isBaseless,
  };
}

/**
 * Return the mentions that affirm a present cancer which the note's tumours leave out. Beside a reportable tumour, only
 * a type that the coder has entered counts, since the model has already weighed the others.
 * @param {NoteRecord} record
 */
export function cancersWithoutTumour({ mentions, tumours }) {
  if (!registry || !tumours) return [];
  const reportable = tumours.filter(isReportable);
  const cancers = mentions.filter(
    (mention) =>
      /^\d{4}\/[2369]/.test(mention.code ?? "") &&
      isAffirmed(mention) &&
      !hasFlag(mention, "historical") &&
      !hasFlag(mention, "hypothetical"),
  );
  if (!reportable.length) return cancers;
  /** @param {Mention} mention */
  const hasTumour = (mention) =>
    reportable.some((tumour) => restsOn(tumour, mention) || tumour.morphology === morphologyOf(mention.code));
  return cancers.filter((mention) => ["added", "recoded"].includes(mention.review ?? "") && !hasTumour(mention));
}

/**
 * Return the morphology that a tumour takes from a mention's code.
 * @param {string | null | undefined} code
 */
export const morphologyOf = (code) => inCurrentEdition(asMorphology(code));

/**
 * Return a record that may be left in the browser: it has no id, column or word of the note.
 * @param {NoteRecord} record
 * @returns {NoteRecord}
 */
export function withoutPatientData(record) {
  const [mentions, rejected, entities] = [record.mentions, record.rejected, record.entities].map((spans) =>
    spans?.map((mention) => ({ ...mention, text: "" })),
  );
  return { ...record, id: "", text: "", columns: undefined, mentions: mentions ?? [], rejected, entities };
}

/**
 * @param {NoteRecord} record
 * @returns {NoteRecord}
 */
export function draftOf(record) {
  const draft = structuredClone(record);
  for (const mention of draft.rejected ?? []) mention.review = "rejected";
  return { ...draft, mentions: allMentions(draft), rejected: undefined, review: "started" };
}

/**
 * Return the record of a draft, with all that follows from its mentions and its tumours.
 * @param {NoteRecord} draft
 * @returns {NoteRecord}
 */
export function recordOf(draft) {
  const mentions = draft.mentions.filter((mention) => !isRejected(mention)).sort(inTextOrder);
  const rejected = draft.mentions.filter(isRejected).sort(inTextOrder);
  const record = {
    ...draft,
    mentions,
    codes: rankedCodes(draft, mentions),
    rejected: rejected.length ? rejected : undefined,
  };
  return registry && draft.tumours ? { ...record, ...registryFields(draft, draft.tumours) } : record;
}

/**
 * Return the note's codes in the pipeline's order, without those that have lost their mentions, and then the coder's.
 * @param {NoteRecord} draft
 * @param {Mention[]} mentions
 * @returns {ScoredCode[]}
 */
function rankedCodes(draft, mentions) {
  /** @param {string} code */
  const mentionsWith = (code) => mentions.filter((mention) => mention.code === code);
  const unscored = mentions.flatMap(({ code, description }) =>
    code ? [{ code, score: null, ...fieldsBeside(code), description }] : [],
  );
  const carried = [...draft.codes.filter(({ suggested }) => !suggested), ...unscored]
    .filter(({ code }) => mentionsWith(code).length)
    .map((scored) => ({ ...scored, affirmed: mentionsWith(scored.code).some(isAffirmed) }));
  const ranked = [...carried, ...draft.codes.filter(({ suggested }) => suggested && draft.review !== "done")];
  return ranked.filter(({ code }, index) => ranked.findIndex((first) => first.code === code) === index);
}

/** @param {string[]} reasons */
const reviewFields = (reasons) => ({ needs_review: reasons.length > 0, reasons: reasons.length ? reasons : undefined });

/**
 * Return the tumours with their checks run again, and what follows from them for the note.
 * @param {NoteRecord} draft
 * @param {Tumour[]} editedTumours
 */
function registryFields(draft, editedTumours) {
  const isDone = draft.review === "done";
  const tumours = editedTumours.map((tumour) => {
    const checks = { ...objectionsTo(tumour, draft), "the primary site is not known": tumour.topography === "C80.9" };
    const doubts = (tumour.reasons ?? []).filter((reason) => !(reason in checks));
    return { ...tumour, ...reviewFields(isDone ? [] : [...failing(checks), ...doubts]) };
  });
  const reportable = tumours.filter(isReportable);
  const noteDoubts = isDone || draft.reportable ? [] : (draft.reasons ?? []);
  const reasons = reportable.length ? [...new Set(reportable.flatMap((tumour) => tumour.reasons ?? []))] : noteDoubts;
  return { tumours, reportable: reportable.length > 0, ...reviewFields(reasons) };
}

/**
 * Record a decision on a mention. Accepting never takes back what the coder has changed.
 * @param {Mention} mention
 * @param {string} decision
 */
export function markMention(mention, decision) {
  const isStronger = DECISIONS.indexOf(decision) > DECISIONS.indexOf(mention.review);
  if (decision === "rejected" || isStronger) mention.review = decision;
  delete mention.needs_review;
}

/**
 * Set a mention's attribute. Where a class says whose the mention is, that and the family flag change together.
 * @param {Mention} mention
 * @param {string} name
 * @param {string | boolean} value
 */
export function setMentionAttribute(mention, name, value) {
  const attributes = { ...mention.attributes, [name]: value };
  const patientsClass = vocabulary.affirmedAttributes.class;
  if (patientsClass && vocabulary.flags.includes("family")) {
    if (name === "class") attributes.family = value === RELATIVE;
    else if (name === "family" && value) attributes.class = RELATIVE;
    else if (name === "family" && attributes.class === RELATIVE) attributes.class = patientsClass;
  }
  mention.attributes = attributes;
  markMention(mention, "corrected");
}

/**
 * Return whether a coder has changed any of a tumour's fields, or added it.
 * @param {Tumour} tumour
 */
export const isEdited = ({ review }) => review === "corrected" || review === "added";

/**
 * Give a tumour the morphology and grade of its mention's new code, unless the coder has chosen others for it.
 * @param {Tumour} tumour
 * @param {string | null} oldCode
 * @param {string} newCode
 * @param {Tumour[]} earlierTumours
 */
function followMention(tumour, oldCode, newCode, earlierTumours) {
  const proposed = [tumour, ...earlierTumours].filter((earlier) => !isEdited(earlier));
  /** @param {"morphology" | "grade"} field */
  const isAsProposed = (field) => proposed.some((earlier) => earlier[field] === tumour[field]);
  const [oldMorphology, morphology] = [morphologyOf(oldCode), morphologyOf(newCode)];
  if (morphology !== oldMorphology && (isAsProposed("morphology") || tumour.morphology === oldMorphology)) {
    setField(tumour, "morphology", morphology);
  }
  // In ICD-O-3 the sixth digit is the grade, from 1 to 4.
  const [oldGrade, grade] = [oldCode?.[6], newCode[6]];
  const isNewGrade = grade in phrases.grades && grade !== oldGrade && grade !== tumour.grade;
  if (isNewGrade && (isAsProposed("grade") || !tumour.grade || tumour.grade === oldGrade)) {
    setField(tumour, "grade", grade);
  }
}

/**
 * Change a mention's code. The old one becomes the first runner-up.
 * @param {NoteRecord} draft
 * @param {Mention} mention
 * @param {string | null} code
 * @param {Tumour[]} earlierTumours Those of the note's history, which show what values are still the model's.
 */
export function recodeMention(draft, mention, code, earlierTumours = []) {
  if (code === mention.code) return markMention(mention, "accepted");
  for (const tumour of draft.tumours ?? []) {
    if (registry && code && restsOn(tumour, mention)) followMention(tumour, mention.code, code, earlierTumours);
  }
  const runnersUp = mention.alternatives ?? [];
  const replaced = {
    code: mention.code,
    score: mention.score,
    ...fieldsBeside(mention.code),
    description: mention.description,
  };
  const alternatives = [replaced, ...runnersUp].filter((other) => other.code && other.code !== code).slice(0, 3);
  const description = describe(code) ?? runnersUp.find((other) => other.code === code)?.description;
  Object.assign(mention, fieldsBeside(code), { code, description, score: null, alternatives });
  markMention(mention, "recoded");
}

/**
 * Move a mention, and with it any tumour's evidence that has the same span.
 * @param {NoteRecord} draft
 * @param {Mention} mention
 * @param {Span} place
 */
export function moveMention(draft, mention, { start, end }) {
  for (const evidence of (draft.tumours ?? []).flatMap((tumour) => tumour.evidence ?? [])) {
    if (isSameSpan(evidence, mention)) Object.assign(evidence, { start, end });
  }
  Object.assign(mention, { start, end, text: excerpt(draft.text, start, end), fragments: undefined });
  markMention(mention, "corrected");
}

/**
 * Add an affirmed mention, which replaces a rejected one of the same span, and return it.
 * @param {NoteRecord} draft
 * @param {Span} place
 * @param {string | null} code
 * @param {string} label
 */
export function addMention(draft, { start, end }, code, label) {
  /** @type {Record<string, string | boolean>} */
  const attributes = {};
  for (const [name, values] of Object.entries(vocabulary.attributes)) {
    attributes[name] = vocabulary.affirmedAttributes[name] || values[0];
  }
  for (const flag of vocabulary.flags) attributes[flag] = false;
  const text = excerpt(draft.text, start, end);
  const mention = { start, end, text, label, code, score: null, attributes, ...fieldsBeside(code), review: "added" };
  draft.mentions = [...draft.mentions.filter((other) => !(isRejected(other) && isSameSpan(other, mention))), mention];
  return mention;
}

/**
 * Replace the evidence for a tumour's field or fact. With no place, remove it.
 * @param {Tumour} tumour
 * @param {string} field
 * @param {Span | null | undefined} place
 */
export function setEvidence(tumour, field, place) {
  const others = (tumour.evidence ?? []).filter((evidence) => evidence.field !== field);
  tumour.evidence = place ? [...others, { field, start: place.start, end: place.end }] : others;
  tumour.review = tumour.review === "added" ? "added" : "corrected";
}

/**
 * Set a tumour's field, with the selected words as its evidence. With none, old evidence stays where it may still hold.
 * @param {Tumour} tumour
 * @param {TumourField} field
 * @param {string | boolean} value
 * @param {Span | null} [place]
 */
export function setField(tumour, field, value, place) {
  const isChanged = value !== tumour[field];
  const isSameOrgan = field === "topography" && String(value).slice(0, 3) === tumour.topography.slice(0, 3);
  const keptEvidence = field === "morphology" || isSameOrgan || !isChanged ? evidenceFor(tumour, field) : null;
  setEvidence(tumour, field, value ? (place ?? keptEvidence) : null);
  tumour.reasons = tumour.reasons?.filter((reason) => !DOUBTS_BY_FIELD[field].includes(reason));
  if (isChanged) delete tumour.score;
  if (isChanged && field === "morphology") tumour.description = describe(String(value));
  Object.assign(tumour, { [field]: value === "" ? undefined : value });
  const isSideAffected = field === "topography" || (field === "laterality" && value);
  if (isSideAffected && !isPaired(tumour.topography)) setField(tumour, "laterality", "");
}

/**
 * Set a tumour's fact, with the selected words as its evidence. A fact without a value is removed.
 * @param {Tumour} tumour
 * @param {string} name
 * @param {Fact | undefined} value
 * @param {Span | null} place
 */
export function setFact(tumour, name, value, place) {
  const { [name]: oldValue, ...otherFacts } = tumour.facts ?? {};
  const keptEvidence = value === oldValue ? evidenceFor(tumour, name) : null;
  setEvidence(tumour, name, value === undefined ? null : (place ?? keptEvidence));
  tumour.facts = value === undefined ? otherFacts : { ...tumour.facts, [name]: value };
}

/**
 * Mark a note done. The coder has the whole note before them, so what they left alone is accepted.
 * @param {NoteRecord} draft
 */
export function markDone(draft) {
  for (const mention of draft.mentions) if (!mention.review) markMention(mention, "accepted");
  for (const tumour of draft.tumours ?? []) tumour.review ??= "accepted";
  draft.review = "done";
}
