// The patient's primaries. The current one is unfolded: each field beside the report that it is taken from.
import { codeLabel, siteLabel } from "./codes.js";
import { phrases } from "./data.js";
import { buttonById, byId, div, element, fill, oneLine, paragraph, required, reveal, span } from "./dom.js";
import { addFact, editField, FIELD_KEYS, fieldName, fieldsOf, formatValue, valueOf } from "./patient_fields.js";
import { reportOf, showReport, shownNote } from "./patient_reports.js";
import { currentPatient, currentPrimary, desk, inTurn } from "./patient_session.js";
import { formatDay, formatTime, joinWithDots, reasonText, say } from "./strings.js";
/** @import { Primary } from "./patient_types.js" */

/** The number of colours that patients.css has for primaries. */
const HUES = 6;

/** @param {Primary} primary */
const indexOf = ({ id }) => currentPatient().primaries.findIndex((primary) => primary.id === id);
/** @param {Primary} primary */
export const colourOf = (primary) => (primary.excluded ? "excluded" : `hue-${indexOf(primary) % HUES}`);
/** @param {Primary} primary */
export const numberOf = (primary) => span("number", `${indexOf(primary) + 1}`);
/** @param {Primary} primary */
export const primaryName = (primary) => `${indexOf(primary) + 1} · ${primary.topography} ${primary.morphology}`;

/**
 * Return the name of a primary's badge, or "" for one that nobody has to look at.
 * @param {Primary} primary
 * @returns {string}
 */
export function stateOf({ excluded, review, needs_review: needsReview, sampled }) {
  if (excluded) return "excluded";
  return review ?? (needsReview ? "needs_review" : sampled ? "sampled" : "");
}

/**
 * Return whether a primary waits for a coder.
 * @param {Primary} primary
 */
export const isOpenPrimary = (primary) => ["needs_review", "sampled"].includes(stateOf(primary));

/** @param {Primary} primary */
function primaryHeading(primary) {
  const { topography, morphology, description, incident, date, age } = primary;
  const state = stateOf(primary);
  const details = joinWithDots(
    age != null && say("ageInYears", { age }),
    primary.icd10 && say("inIcd10", { code: primary.icd10 }),
  );
  return element(
    "button",
    { id: `primary-${primary.id}`, ariaExpanded: String(primary.id === desk.primary), onclick: () => select(primary) },
    div(
      "bar",
      numberOf(primary),
      span("code summary", `${topography} ${morphology}`),
      oneLine("quiet grow", details),
      primary.case !== "new" && span(`flag ${primary.case}`, phrases.caseKinds[primary.case]),
      !incident && primary.case === "new" && span("flag", phrases.notIncident),
      state && span(`flag ${state}`, phrases.primaryStates[state]),
    ),
    primary.id !== desk.primary &&
      oneLine("quiet", joinWithDots(formatDay(date), siteLabel(topography), codeLabel(morphology, description))),
  );
}

/**
 * Return why a primary needs review, and whatever else a coder should know of it.
 * @param {Primary} primary
 */
function remarksOn(primary) {
  const { review, reviewer, reviewed_at: reviewedAt, known_from: knownFrom } = primary;
  const remarks = [
    stateOf(primary) === "sampled" && phrases.sampleHint,
    knownFrom && phrases.knownFrom[knownFrom],
    review && reviewedAt && joinWithDots(reasonText(phrases.primaryStates[review]), reviewer, formatTime(reviewedAt)),
  ];
  return [
    ...(primary.reasons ?? []).map((reason) => paragraph("notice", reasonText(reason))),
    ...remarks.map((remark) => remark && paragraph("notice remark", remark)),
  ];
}

/**
 * Return the row of a field: its name, its value, which is the button that edits it, and where the value is from.
 * @param {Primary} primary
 * @param {string} field
 */
function entryRow(primary, field) {
  const value = valueOf(primary, field);
  const text = formatValue(field, value);
  const isCode = field === "topography" || field === "morphology";
  const label =
    field === "topography" ? siteLabel(primary.topography) : codeLabel(primary.morphology, primary.description);
  const control = element(
    "button",
    { id: `field-${field}`, className: value == null ? "empty" : "" },
    ...(isCode ? [span("code", text), ` ${label}`] : [text]),
  );
  control.ariaLabel = `${fieldName(field)}: ${control.textContent}`;
  control.onclick = () => editField(field);
  control.onfocus = () => field === desk.field || pointAtField(primary, field);
  const report = value == null ? undefined : reportOf(primary.source_notes[field]);
  let source = span("source");
  if (primary.edited.includes(field)) {
    source = oneLine("source by-coder", phrases.setByCoder);
  } else if (report) {
    const title = joinWithDots(report.id, formatDay(report.date));
    const onclick = () => pointAtField(primary, field);
    source = element("button", { className: "line source", tabIndex: -1, title, onclick }, report.id);
  }
  const key = FIELD_KEYS[field] && element("kbd", {}, FIELD_KEYS[field].toUpperCase());
  return div(field === desk.field ? "entry current" : "entry", span("", key, fieldName(field)), control, source);
}

/** @param {Primary} primary */
function primaryCard(primary) {
  const card = element("section", { className: `primary ${colourOf(primary)}` }, primaryHeading(primary));
  if (primary.id !== desk.primary) return card;
  const adder = element("button", { id: "add-fact", onclick: addFact }, phrases.addFact);
  const rows = fieldsOf(primary).map((field) => entryRow(primary, field));
  card.classList.add("current");
  card.append(div("", ...remarksOn(primary), ...rows, div("entry", span("", element("kbd", {}, "+")), adder)));
  return card;
}

export function drawPrimaries() {
  const { primaries } = currentPatient();
  const primary = currentPrimary();
  fill("primaries", ...primaries.map(primaryCard), !primary && element("h3", {}, phrases.noPrimaries));
  buttonById("merge").disabled = primaries.length < 2;
  buttonById("split").disabled = !primary || primary.tumours.length < 2;
  buttonById("exclude").disabled = buttonById("done").disabled = !primary;
  required(byId("exclude").firstChild).textContent = primary?.excluded ? phrases.include : phrases.exclude;
  required(byId("done").firstChild).textContent = primary?.review ? phrases.reopenPrimary : phrases.confirm;
  byId("done").classList.toggle("reopens", Boolean(primary?.review));
}

/**
 * Make a primary the one that the keys change, and show the report that gives its morphology.
 * @param {Primary | undefined} primary
 */
export function select(primary) {
  if (primary) pointAtField(primary, "");
}

/**
 * Make a primary's field the current one, or none for "", and show its evidence in its report.
 * @param {Primary} primary
 * @param {string} field
 */
export function pointAtField(primary, field) {
  desk.field = field;
  if (primary.id !== desk.primary) {
    desk.primary = primary.id;
    drawPrimaries();
    reveal(byId(`primary-${primary.id}`), byId("findings"));
  }
  const control = document.getElementById(`field-${field}`);
  for (const row of document.querySelectorAll(".entry")) row.classList.toggle("current", row.contains(control));
  (control ?? byId(`primary-${primary.id}`)).focus();
  inTurn(() => showReport(primary.source_notes[field || "morphology"] ?? required(shownNote())));
}

/** @param {1 | -1} step */
export function stepField(step) {
  const primary = currentPrimary();
  if (!primary) return;
  const fields = fieldsOf(primary);
  const field = fields[fields.indexOf(desk.field) + step];
  if (field) pointAtField(primary, field);
}

/** @param {1 | -1} step */
export function stepPrimary(step) {
  const primary = currentPrimary();
  if (primary) select(currentPatient().primaries[indexOf(primary) + step]);
}
