// A primary's fields and facts: how each is named, shown, and asked for.
import { grades, isPaired, morphologies, namedChoices, normalisedTnm, sides, sites } from "./codes.js";
import { phrases, registry } from "./data.js";
import { answerDialog, byId, dialogById, focusAndSelect, inputById, required, showDialog } from "./dom.js";
import { pointAtField, primaryName } from "./patient_primaries.js";
import { currentPatient, currentPrimary, decide, notify } from "./patient_session.js";
import { pickCode } from "./picker.js";
import { formatDay, joinWithDots, say } from "./strings.js";
/** @import { Primary } from "./patient_types.js" */
/** @import { Fact } from "./types.js" */

/** @typedef {Fact | null | undefined} Answer A field's new value, null to empty it, or undefined for no answer. */

const FIELDS = "topography morphology date basis grade laterality tnm incident sex birth_date".split(" ");
/** @type {Record<string, string>} */
export const FIELD_KEYS = {
  topography: "s",
  morphology: "o",
  date: "c",
  basis: "b",
  grade: "g",
  laterality: "l",
  tnm: "i",
  known_case: "r",
};
const { facts: factValues, counts: countedFacts } = required(registry);
const bases = Object.keys(phrases.diagnosisBases).map(Number);
/**
 * The values of each field and fact that has only a few.
 * @type {Record<string, Fact[] | undefined>}
 */
const FEW_VALUES = { ...factValues, basis: bases, incident: [true, false], sex: Object.keys(phrases.patientSexes) };
/** @type {Record<string, Record<string, string> | undefined>} */
const VALUE_NAMES = {
  basis: phrases.diagnosisBases,
  grade: phrases.grades,
  laterality: phrases.sides,
  sex: phrases.patientSexes,
  case: phrases.caseKinds,
};

/** @param {string} field */
const isDate = (field) => field.endsWith("date");
/** @param {string} field */
export const fieldName = (field) => phrases.primaryFields[field] ?? phrases.fields[field] ?? field;

/**
 * @param {Primary} primary
 * @param {string} field
 * @returns {Answer}
 */
export function valueOf(primary, field) {
  return field in factValues ? primary.facts?.[field] : /** @type {Record<string, any>} */ (primary)[field];
}

/**
 * Return the fields that a primary's card shows. A fact is shown if it is stated, and a side if the organ has two.
 * @param {Primary} primary
 */
export function fieldsOf(primary) {
  const hasSide = isPaired(primary.topography) || valueOf(primary, "laterality");
  return [
    ...(currentPatient().known_cases.length ? ["known_case"] : []),
    ...FIELDS.filter((field) => field !== "laterality" || hasSide),
    ...Object.keys(factValues).filter((name) => valueOf(primary, name) != null),
  ];
}

/**
 * @param {string} field
 * @param {Answer} value
 */
export function formatValue(field, value) {
  if (value == null) return field === "known_case" ? phrases.newCase : phrases.notStated;
  if (isDate(field)) return formatDay(`${value}`);
  return (VALUE_NAMES[field] ?? phrases.factValues)[`${value}`] ?? `${value}`;
}

/**
 * Return the ISO form of a past day that is typed as 5/2/2024, 05022024 or 2024-02-05, or undefined if it is none.
 * @param {string} typed
 */
function parseDay(typed) {
  const dayFirst = typed.match(/^(\d\d?)[-/. ](\d\d?)[-/. ](\d{4})$/) ?? typed.match(/^(\d\d)(\d\d)(\d{4})$/);
  const iso = dayFirst ? [3, 2, 1].map((part) => dayFirst[part].padStart(2, "0")).join("-") : typed;
  const isDay = /^(19|20)\d\d-\d\d-\d\d$/.test(iso) && new Date(iso).toJSON()?.startsWith(iso);
  return isDay && new Date(`${iso}T00:00`) <= new Date() ? iso : undefined;
}

/**
 * Return the value that a coder's words stand for in a field, or undefined if they stand for none.
 * @param {string} field
 * @param {string} typed
 * @returns {Answer}
 */
function parseValue(field, typed) {
  if (!typed) return null;
  if (isDate(field)) return parseDay(typed);
  if (field === "tnm") return normalisedTnm(typed) ?? undefined;
  const number = countedFacts.includes(field) ? /^\d+$/ : /^\d+([.,]\d+)?$/;
  return number.test(typed) ? Number(typed.replace(",", ".")) : undefined;
}

/** Make a click outside the dialog of a typed value save that value, and then reach the button that it was aimed at. */
export function setUpValueDialog() {
  const dialog = dialogById("value-view");
  let isPressedOutside = false;
  dialog.onpointerdown = ({ x, y }) => {
    const box = dialog.getBoundingClientRect();
    isPressedOutside = x < box.left || x > box.right || y < box.top || y > box.bottom;
  };
  dialog.onclick = ({ x, y, target }) => {
    if (target !== dialog || !isPressedOutside) return;
    byId("save-value").click();
    // The timer lets the value's decision take its turn first.
    if (!dialog.open) setTimeout(() => document.elementFromPoint(x, y)?.closest("button")?.click());
  };
}

/**
 * Ask for a date, a stage or a number, until what is typed is one.
 * @param {string} field
 * @param {Answer} value
 * @param {string} title
 * @returns {Promise<Answer>}
 */
async function askTypedValue(field, value, title) {
  const numberKind = countedFacts.includes(field) ? "count" : "number";
  const kind = isDate(field) ? "date" : field === "tnm" ? "tnm" : numberKind;
  byId("value-title").textContent = title;
  byId("value-hint").textContent = `${phrases.valueHints[kind]} ${phrases.emptyHint}`;
  byId("bad-value").textContent = "";
  inputById("value").value = value == null ? "" : formatValue(field, value);
  byId("value-form").onsubmit = (event) => {
    event.preventDefault();
    const parsed = parseValue(field, inputById("value").value.trim());
    if (parsed === undefined) byId("bad-value").textContent = phrases.badValue;
    else answerDialog("value-view", JSON.stringify(parsed));
  };
  const answered = showDialog("value-view");
  focusAndSelect("value");
  const answer = await answered;
  return answer ? JSON.parse(answer) : undefined;
}

/**
 * @param {Primary} primary
 * @param {string} field
 * @returns {Promise<Answer>}
 */
async function askValue(primary, field) {
  const title = joinWithDots(fieldName(field), primaryName(primary));
  if (field === "topography" || field === "morphology") {
    const list = field === "topography" ? sites : morphologies;
    const offered = list.codes.filter((code) => code.startsWith(primary[field].slice(0, 3)) && list.label(code));
    return pickCode(list, title, { offered });
  }
  if (field === "grade" || field === "laterality") {
    const list = field === "grade" ? grades : sides;
    const code = await pickCode(list, title, { offered: list.codes });
    return code === "" ? null : code;
  }
  if (field === "known_case") return askKnownCase(title);
  const values = FEW_VALUES[field];
  if (!values?.length) return askTypedValue(field, valueOf(primary, field), title);
  const names = Object.fromEntries(values.map((value) => [value, formatValue(field, value)]));
  const canBeEmpty = field !== "incident" && field !== "basis";
  const code = await pickName(names, title, canBeEmpty);
  return code === "" ? null : values.find((value) => `${value}` === code);
}

/**
 * Ask which of the registry's known cases a primary is. Null stands for none: it is a new case.
 * @param {string} title
 */
async function askKnownCase(title) {
  const cases = currentPatient().known_cases;
  const names = cases.map(({ id, date, topography, morphology }) =>
    joinWithDots(id, formatDay(date), `${topography} ${morphology}`),
  );
  const place = await pickName(Object.fromEntries([...names, phrases.newCase].entries()), title);
  return place ? (cases.at(Number(place))?.id ?? null) : undefined;
}

/**
 * Ask for one of a few named things. Return its key, "" for none, or undefined if the coder went back.
 * @param {Record<string, string>} names
 * @param {string} title
 */
export function pickName(names, title, canBeNone = false) {
  const list = namedChoices(names);
  if (!canBeNone) list.codes.pop();
  return pickCode(list, title, { offered: list.codes });
}

/**
 * Ask for the new value of one of the current primary's fields, with its evidence on show, and store it.
 * @param {string} field
 */
export async function editField(field) {
  const patient = currentPatient();
  const primary = currentPrimary();
  if (!primary) return;
  if (field === "laterality" && !fieldsOf(primary).includes(field)) {
    return notify(say("hasNoSide", { site: primary.topography }));
  }
  if (field === "known_case" && !patient.known_cases.length) return notify(phrases.noKnownCases);
  pointAtField(primary, field);
  const value = await askValue(primary, field);
  // To say again that a case is new settles a doubt.
  const isUnchanged = field !== "known_case" && value === (valueOf(primary, field) ?? null);
  if (value === undefined || isUnchanged) return;
  const losesSide = field === "topography" && valueOf(primary, "laterality") && !isPaired(`${value}`);
  const fields = { [field]: value, ...(losesSide ? { laterality: null } : {}) };
  decide(patient, { action: "edit", primary: primary.id, fields });
}

export async function addFact() {
  if (!currentPrimary()) return;
  const names = Object.fromEntries(Object.keys(factValues).map((name) => [name, fieldName(name)]));
  const name = await pickName(names, phrases.addFact);
  if (name) await editField(name);
}
