// What each decision does to a record. A draft is a copy that has its rejected mentions among the others.
const inTextOrder = (a, b) => a.start - b.start || a.end - b.end;
const mentionsOf = (record) => [...record.mentions, ...(record.rejected ?? [])].sort(inTextOrder);
const isRejected = ({ review }) => review === "rejected";
const failing = (checks) => Object.keys(checks).filter((reason) => checks[reason]);
const isAffirmed = ({ attributes }) =>
  Object.entries(vocabulary.affirmedAttributes).every(([name, value]) => (value ? (attributes?.[name] ?? value) === value : !hasFlag(attributes, name)));
const hasFlag = (attributes, flag) => vocabulary.flagValues[flag].includes(String(attributes?.[flag]).toLowerCase());
// The model's doubts that a coder settles by choosing a field's value.
const SETTLES = {
  topography: ["the site is in doubt", "only the tumour's type implies the site", "a carcinoma at this site is often a metastasis"],
  laterality: ["the side is in doubt"],
  grade: ["the grade is in doubt"],
  tnm: ["the stage is in doubt"],
  metastatic: ["it is unclear whether the sample is a metastasis"],
  morphology: ["the morphology is in doubt", "the diagnosis is not stated as certain", "it is unclear whether the text diagnoses a cancer"],
};

function draftOf(record) {
  const draft = structuredClone(record);
  for (const mention of draft.rejected ?? []) mention.review = "rejected";
  return { ...draft, mentions: mentionsOf(draft), rejected: undefined, review: "started" };
}

// The record of a draft, with all that follows from its mentions and its tumours.
function finished(draft) {
  const mentions = draft.mentions.filter((its) => !isRejected(its)).sort(inTextOrder);
  const rejected = draft.mentions.filter(isRejected).sort(inTextOrder);
  const record = { ...draft, mentions, codes: rankedCodes(draft, mentions), rejected: rejected.length ? rejected : undefined };
  return registry && draft.tumours ? { ...record, ...registryFields(draft) } : record;
}

// The pipeline ranked and scored the codes. A review strikes out those left without a mention, and adds the coder's.
function rankedCodes(draft, mentions) {
  const carriers = (code) => mentions.filter((mention) => mention.code === code);
  const added = mentions.filter(({ code }) => code).map(({ code, description }) => ({ code, score: null, ...detailsOf(code), description }));
  const carried = [...draft.codes.filter(({ suggested }) => !suggested), ...added]
    .filter(({ code }) => carriers(code).length)
    .map((item) => ({ ...item, affirmed: carriers(item.code).some(isAffirmed) }));
  const all = [...carried, ...draft.codes.filter(({ suggested }) => suggested && draft.review !== "done")];
  return all.filter(({ code }, index) => all.findIndex((item) => item.code === code) === index);
}

function registryFields(draft) {
  const isDone = draft.review === "done";
  const tumours = draft.tumours.map((tumour) => {
    const checks = { ...objectionsTo(tumour, draft), "the primary site is not known": tumour.topography === "C80.9" };
    const reasons = isDone ? [] : [...failing(checks), ...(tumour.reasons ?? []).filter((reason) => !(reason in checks))];
    return { ...tumour, needs_review: reasons.length > 0, reasons: reasons.length ? reasons : undefined };
  });
  const reportable = tumours.filter(isReportable);
  const doubts = isDone || draft.reportable ? [] : (draft.reasons ?? []);
  const reasons = reportable.length ? [...new Set(reportable.flatMap((its) => its.reasons ?? []))] : doubts;
  return { tumours, reportable: reportable.length > 0, needs_review: reasons.length > 0, reasons: reasons.length ? reasons : undefined };
}

// What should stop a coder who is about to mark the note done.
function objectionsTo(tumour, record) {
  const isDenied = (its) => isRejected(its) || (its.review && (hasFlag(its.attributes, "negated") || hasFlag(its.attributes, "family")));
  const basis = mentionsOf(record).filter((mention) => restsOn(tumour, mention));
  const isBaseless = basis.length > 0 && basis.every(isDenied);
  return { ...editChecks(tumour, sexIn(record.columns)), "a reviewer changed the mentions that it rests on": isBaseless };
}

const restsOn = ({ evidence }, mention) =>
  (evidence ?? []).some(({ field, start, end }) => field === "morphology" && start < mention.end && mention.start < end);

// Accepting never takes back what the coder has changed.
function markMention(mention, review) {
  const strength = [undefined, "rejected", "accepted", "corrected", "recoded", "added"];
  const before = mention.review ?? undefined;
  if (review === "rejected" || strength.indexOf(review) > strength.indexOf(before)) mention.review = review;
  delete mention.needs_review;
}

function recodeMention(draft, mention, code) {
  if (code === mention.code) return markMention(mention, "accepted");
  for (const tumour of (registry && code && draft.tumours) || []) {
    const isUntouched = !tumour.review;
    const follows = recorded(code) !== recorded(mention.code) && (isUntouched || tumour.morphology === recorded(mention.code));
    if (follows && restsOn(tumour, mention)) setField(tumour, "morphology", recorded(code));
    // The sixth digit is the grade, from 1 to 4.
    const [before, grade] = [mention.code?.[6], code[6]];
    const isRegraded = grade in phrases.grades && grade !== before && grade !== tumour.grade && (isUntouched || !tumour.grade || tumour.grade === before);
    if (isRegraded && restsOn(tumour, mention)) setField(tumour, "grade", grade);
  }
  const others = mention.alternatives ?? [];
  const replaced = { code: mention.code, score: mention.score, ...detailsOf(mention.code), description: mention.description };
  const alternatives = [replaced, ...others].filter((its) => its.code && its.code !== code).slice(0, 3);
  const description = describe(code) ?? others.find((its) => its.code === code)?.description;
  Object.assign(mention, detailsOf(code), { code, description, score: null, alternatives });
  markMention(mention, "recoded");
}

function moveMention(draft, mention, { start, end }) {
  for (const evidence of (draft.tumours ?? []).flatMap((its) => its.evidence ?? [])) {
    if (evidence.start === mention.start && evidence.end === mention.end) Object.assign(evidence, { start, end });
  }
  Object.assign(mention, { start, end, text: excerpt(draft.text, start, end), fragments: undefined });
  markMention(mention, "corrected");
}

function addMention(draft, { start, end }, code, label) {
  const usual = Object.entries(vocabulary.attributes).map(([name, values]) => [name, vocabulary.affirmedAttributes[name] || values[0]]);
  const attributes = Object.fromEntries([...usual, ...vocabulary.flags.map((flag) => [flag, false])]);
  const mention = { start, end, text: excerpt(draft.text, start, end), label, code, score: null, attributes, ...detailsOf(code), review: "added" };
  draft.mentions = [...draft.mentions.filter((its) => inTextOrder(its, mention) || !isRejected(its)), mention];
  return mention;
}

function setEvidence(tumour, field, place) {
  const others = (tumour.evidence ?? []).filter((its) => its.field !== field);
  tumour.evidence = place ? [...others, { field, start: place.start, end: place.end }] : others;
  tumour.review = tumour.review === "added" ? "added" : "corrected";
}

// The evidence becomes the selected words. With none, the old evidence stays only where it may still hold.
function setField(tumour, field, value, place) {
  const isSameOrgan = field === "topography" && value.slice(0, 3) === tumour.topography?.slice(0, 3);
  const holds = field === "morphology" || isSameOrgan || value === tumour[field];
  setEvidence(tumour, field, value && (place ?? (holds && tumour.evidence?.find((its) => its.field === field))));
  if (field in SETTLES) {
    tumour.reasons = tumour.reasons?.filter((reason) => !SETTLES[field].includes(reason));
    if (value !== tumour[field]) delete tumour.score;
  }
  if (field === "morphology" && value !== tumour.morphology) tumour.description = describe(value);
  tumour[field] = value === "" ? undefined : value;
}

// A fact without a value is not stated.
function setFact(tumour, name, value, place) {
  const { [name]: before, ...others } = tumour.facts ?? {};
  setEvidence(tumour, name, value !== undefined && (place ?? (value === before && tumour.evidence?.find((its) => its.field === name))));
  tumour.facts = value === undefined ? others : { ...tumour.facts, [name]: value };
}

// The coder has the whole note before them, so what they left alone is accepted.
function markDone(draft) {
  for (const mention of draft.mentions) if (!mention.review) markMention(mention, "accepted");
  for (const tumour of draft.tumours ?? []) tumour.review ??= "accepted";
  draft.review = "done";
}
