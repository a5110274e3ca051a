// Every change to a patient, with who made it and when.
import { phrases } from "./data.js";
import { buttonById, cell, element, fill, showDialog } from "./dom.js";
import { fieldName, formatValue } from "./patient_fields.js";
import { primaryName } from "./patient_primaries.js";
import { currentPatient, undoLastChange } from "./patient_session.js";
import { formatTime, joinWithDots } from "./strings.js";
/** @import { Change, Decision } from "./patient_types.js" */
/** @import { Fact } from "./types.js" */

/**
 * Return a decision in words, with the values that it sets.
 * @param {Decision} decision
 */
export function describeDecision({ action, fields = {} }) {
  const values = Object.entries(fields).map(([field, value]) => `${fieldName(field)}: ${formatValue(field, value)}`);
  return joinWithDots(phrases.registerActions[action] ?? action, ...values);
}

/**
 * Return a field's former and present values.
 * @param {[string, [Fact | null, Fact | null]]} changed
 */
const fromAndTo = ([field, values]) =>
  `${fieldName(field)}: ${values.map((value) => formatValue(field, value)).join(" → ")}`;

/** @param {Change} change */
function describeChange({ action, details }) {
  const name = describeDecision({ action, fields: details.fields });
  if (action === "changed") return joinWithDots(...Object.entries(details).map(fromAndTo)) || name;
  if (action === "added") return joinWithDots(name, `${details.topography} ${details.morphology}`);
  return joinWithDots(name, action === "undo" && describeDecision({ action: details.action }));
}

/** @param {Change} change */
function changeRow(change) {
  const { at, who, primary: id } = change;
  const primary = currentPatient().primaries.find((candidate) => candidate.id === id);
  return element(
    "tr",
    {},
    cell("tight", formatTime(at)),
    cell("tight", who),
    cell("tight", primary ? primaryName(primary) : id),
    cell("", describeChange(change)),
  );
}

export async function showChanges() {
  const { history } = currentPatient();
  // The entry that follows an edit has the same values, and the former ones too.
  const told = history.filter(({ action }, index) => action !== "edit" || history[index + 1]?.action !== "changed");
  const none = !history.length && element("tr", {}, cell("quiet", phrases.noChanges));
  fill("changes", none, ...told.map(changeRow).reverse());
  buttonById("undo-last").disabled = !history.length;
  if (await showDialog("history-view")) undoLastChange();
}
