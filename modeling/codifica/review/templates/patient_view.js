// Showing a patient: who they are, who else they may be, and the cases that the registry already has.
import { siteLabel } from "./codes.js";
import { phrases } from "./data.js";
import { buttonById, byId, cell, div, element, fill, focused, keepingFocus, pointerReleased, span } from "./dom.js";
import { setLinkedNote } from "./links.js";
import { drawPrimaries, isOpenPrimary } from "./patient_primaries.js";
import { drawQueue } from "./patient_queue.js";
import { drawTimeline, showReport, shownNote } from "./patient_reports.js";
import { currentPrimary, decide, desk, notify, openPatient } from "./patient_session.js";
import { formatDay, joinWithDots, say } from "./strings.js";
/** @import { KnownCase, Patient, Person } from "./patient_types.js" */

/** @param {{ patient: string | null }} person */
export const patientId = ({ patient }) => patient ?? phrases.noPatientId;

/**
 * Make a patient the open one, and draw them and the queue.
 * @param {Patient | null} patient
 * @param {number} [note] The report to show. By default it stays, or is the one that gives the first morphology.
 */
export async function showPatient(patient, note) {
  await pointerReleased();
  const isAnother = patient?.key !== desk.patient?.key;
  desk.patient = patient;
  if (isAnother) {
    // The next key must not reach this patient's control in the place of the last one's.
    if (focused().closest("article, aside")) focused().blur();
    desk.field = "";
    byId("findings").scrollTop = 0;
  }
  notify("");
  document.body.classList.toggle("no-patient", !patient);
  buttonById("undo").disabled = !desk.undoSteps.length;
  byId("others").hidden = true;
  if (patient) await drawPatient(patient, note);
  setLinkedNote(shownNote());
  await drawQueue();
}

/**
 * @param {Patient} patient
 * @param {number | undefined} note
 */
async function drawPatient(patient, note) {
  const { primaries, reports } = patient;
  if (!currentPrimary()) {
    const ofNote = primaries.find(({ tumours }) => tumours.some((tumour) => tumour.note === note));
    desk.primary = (ofNote ?? primaries.find(isOpenPrimary) ?? primaries.at(0))?.id ?? "";
  }
  drawHeading(patient);
  drawOthers(patient);
  keepingFocus(() => {
    fill("proposals", ...patient.similar.map((other, index) => proposal(patient, other, index)));
    drawPrimaries();
    drawTimeline(patient);
  });
  drawKnownCases(patient.known_cases);
  const kept = reports.find((report) => report.note === shownNote())?.note;
  await showReport(note ?? kept ?? currentPrimary()?.source_notes.morphology ?? reports[0].note);
}

/** @param {Patient} patient */
function drawHeading(patient) {
  const { sex, birth_date: birthDate } = patient.primaries.at(0) ?? {};
  const mergedIds = patient.merged.map(patientId).join(", ");
  byId("patient-name").textContent = joinWithDots(patientId(patient), patient.name);
  byId("person").textContent = joinWithDots(
    sex && phrases.patientSexes[sex],
    birthDate && say("born", { day: formatDay(birthDate) }),
    `${phrases.reports}: ${patient.reports.length}`,
    mergedIds && say("alsoKnownAs", { ids: mergedIds }),
  );
}

/** @param {Patient} patient */
export function drawOthers({ others }) {
  byId("others").hidden = !others.length;
  byId("others").textContent = say("patientAlsoOpen", { who: others.join(", ") });
}

/**
 * Return the proposal to merge a patient with one who looks like the same person.
 * @param {Patient} patient
 * @param {Person} other
 * @param {number} index
 */
function proposal(patient, other, index) {
  /** @type {(id: string, label: string, onclick: () => void) => HTMLElement} */
  const button = (id, label, onclick) => element("button", { id: `${id}-${index}`, onclick }, label);
  const who = joinWithDots(patientId(other), other.name, other.birth_date && formatDay(other.birth_date));
  return div(
    "proposal",
    `${phrases.maybeSamePerson} `,
    element("b", {}, who),
    div(
      "bar",
      button("see-other", phrases.seeOther, () => openPatient(other.key)),
      button("same-person", phrases.samePerson, () => decide(patient, { action: "merge patients", other: other.key })),
      button("keep-apart", phrases.keepApart, () => decide(patient, { action: "keep apart", other: other.key })),
      !index && element("kbd", {}, "A"),
    ),
  );
}

/** @param {KnownCase[]} cases */
function drawKnownCases(cases) {
  const rows = cases.map(({ id, date, topography, morphology }) => {
    const codes = cell("", span("code", `${topography} ${morphology}`), ` ${siteLabel(topography)}`);
    return element("tr", {}, cell("tight", id), cell("tight", formatDay(date)), codes);
  });
  const content = [element("h3", {}, phrases.knownCases), element("table", {}, ...rows)];
  fill("known-cases", ...(cases.length ? content : []));
}
