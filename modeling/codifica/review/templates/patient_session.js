// The open patient, and the one way in which a decision on them is made, stored and undone.
import { coder } from "./coder.js";
import { sendOnce, sendUntilAnswered, visitor } from "./connection.js";
import { phrases } from "./data.js";
import { byId, pointerReleased, required } from "./dom.js";
import { describeDecision } from "./patient_history.js";
import { drawQueue } from "./patient_queue.js";
import { drawOthers, patientId, showPatient } from "./patient_view.js";
import { formatTime, joinWithDots, say } from "./strings.js";
/** @import { Decision, Patient } from "./patient_types.js" */
/** @import { PhraseName } from "./types.js" */

export const desk = {
  /** @type {Patient | null} */
  patient: null,
  /** The id of the primary that the keys change. */
  primary: "",
  /** The field whose evidence is highlighted. */
  field: "",
  /**
   * This tab's decisions that can be undone, each with the revision that it left.
   * @type {Pick<Patient, "key" | "revision">[]}
   */
  undoSteps: [],
  /** The number of inputs that are not yet carried out. */
  waiting: 0,
  /** The number of those that are decisions. */
  unsaved: 0,
  /** True while the server cannot be reached or cannot write. */
  isStalled: false,
  /** The top bar's words on a decision that failed. They outlast the patient, until the coder dismisses them. */
  failure: "",
};

/** @type {Promise<unknown>} */
let lastTurn = Promise.resolve();
let failures = 0;
/** The number of requests that had to be sent again. */
let retries = 0;

/** The error for an input that was not carried out. Its message is for the coder. */
export class Refusal extends Error {}

export const currentPatient = () => required(desk.patient);
export const currentPrimary = () => desk.patient?.primaries.find(({ id }) => id === desk.primary);

/**
 * Show a message above the timeline, or hide it for "".
 * @param {string} text
 */
export function notify(text, isFailure = false) {
  const notice = byId("notice");
  notice.hidden = !text;
  notice.textContent = text;
  notice.classList.toggle("failure", isFailure);
}

/**
 * Say in the top bar what is saved, or else what is going on.
 * @param {string} [activity]
 */
export function drawStatus(activity) {
  const [whenUnsaved, whenSaved] = desk.isStalled
    ? [phrases.unsaved, phrases.disconnected]
    : [phrases.saving, phrases.saved];
  byId("saving").textContent = activity ?? (desk.unsaved ? whenUnsaved : desk.failure || whenSaved);
  byId("saving").classList.toggle("failure", Boolean(desk.failure));
}

export function dismissFailure() {
  desk.failure = "";
  drawStatus();
}

/**
 * Carry out an input once those before it are done.
 * @param {() => unknown} action
 */
export function inTurn(action) {
  desk.waiting++;
  document.body.ariaBusy = "true";
  lastTurn = lastTurn
    .then(action)
    .catch((error) => {
      failures++;
      notify(error instanceof Refusal ? error.message : phrases.requestFailed, true);
      if (!(error instanceof Refusal)) reportError(error);
    })
    .finally(() => {
      desk.waiting--;
      document.body.ariaBusy = String(desk.waiting > 0);
      drawStatus();
    });
}

/**
 * Turn the page's controls off and say why, or with null turn them on again.
 * @param {PhraseName | null} obstacle
 */
function setObstacle(obstacle) {
  if (!obstacle && !desk.isStalled) return;
  if (obstacle) retries++;
  desk.isStalled = Boolean(obstacle);
  for (const part of document.querySelectorAll("header button, nav, #heading, #timeline, #report-heading, aside")) {
    part.toggleAttribute("inert", desk.isStalled);
  }
  notify(obstacle ? joinWithDots(phrases[obstacle], desk.unsaved > 0 && phrases.decisionWaits) : "", true);
  drawStatus();
}

/**
 * Send a request to one of the register's routes until the server answers, and return the answer's JSON.
 * @param {string} route
 * @param {object} body
 */
export async function ask(route, body) {
  const response = await sendUntilAnswered("POST", `register/${route}`, body, setObstacle);
  setObstacle(null);
  if (response.status === 404) throw new Refusal(phrases.noSuchPatient);
  const answer = JSON.parse(await response.content.text());
  if (!response.ok) throw new Refusal(say("refused", { cause: answer.detail }));
  return answer;
}

/**
 * Return a patient, by their key or by the key of one of their notes.
 * @param {{ key: string } | { note: number }} which
 * @returns {Promise<Patient>}
 */
export const fetchPatient = (which) => ask("patient", { ...which, ...visitor() });

/** @param {string} key */
export const openPatient = (key) => inTurn(async () => showPatient(await fetchPatient({ key })));

/**
 * Return who last changed a patient, and when.
 * @param {Patient} patient
 */
function lastChange({ history }) {
  const last = history.at(-1);
  return { who: last?.who ?? "—", when: last ? formatTime(last.at) : "—" };
}

/**
 * Store a decision on a patient, and show the result. If they have changed meanwhile, show that and throw.
 * @param {Pick<Patient, "key" | "revision">} seen
 * @param {Decision} decision
 */
async function storeDecision({ key, revision }, decision) {
  const retriesBefore = retries;
  /** @type {{ stored: boolean, patient: Patient }} */
  const { stored, patient } = await ask("decision", { key, revision, decision, ...visitor() });
  // Undoing must never take back what someone else has decided in between.
  const isOwn = desk.undoSteps.every((step) => step.key !== key || step.revision === revision);
  const isUnbroken = stored && isOwn && patient.key === key;
  desk.undoSteps = desk.undoSteps
    .filter((step) => isUnbroken || step.key !== key)
    .map((step) => (step.key === key ? { key, revision: patient.revision } : step));
  if (stored && decision.action !== "undo") desk.undoSteps.push({ key: patient.key, revision: patient.revision });
  await showPatient(patient);
  if (stored) return;
  // An earlier try may have been stored, and only its answer lost.
  const phrase = retries === retriesBefore ? "patientConflict" : "maybeStored";
  throw new Refusal(say(phrase, { ...lastChange(patient), what: describeDecision(decision) }));
}

/**
 * Carry out a decision in its turn. Until then the page warns whoever would leave it.
 * @param {() => Promise<unknown>} action
 */
function saveInTurn(action) {
  desk.unsaved++;
  drawStatus();
  inTurn(async () => {
    try {
      await action();
    } catch (error) {
      desk.failure = say("failedIn", { id: patientId(currentPatient()) });
      throw error;
    } finally {
      desk.unsaved--;
    }
  });
}

/**
 * Make a decision on a patient. It is refused if another is open by its turn, or if an input before it has failed.
 * @param {Patient} patient The patient whom the coder saw when they began it.
 * @param {Decision} decision
 * @param {() => unknown} [afterwards] What to do once it is stored and shown.
 */
export function decide({ key }, decision, afterwards) {
  const failuresBefore = failures;
  saveInTurn(async () => {
    if (failures !== failuresBefore || desk.patient?.key !== key) {
      const earlier = failures !== failuresBefore && byId("notice").textContent;
      throw new Refusal(joinWithDots(earlier, say("notStored", { what: describeDecision(decision) })));
    }
    await storeDecision(desk.patient, decision);
    await afterwards?.();
  });
}

/** Undo this tab's last decision, on whichever patient it was. */
export function undo() {
  saveInTurn(async () => {
    const step = desk.undoSteps.pop();
    if (step) await storeDecision(step, { action: "undo" });
  });
}

/** Undo the last decision in the open patient's history, whoever made it. */
export function undoLastChange() {
  const patient = currentPatient();
  const step = desk.undoSteps.map(({ key }) => key).lastIndexOf(patient.key);
  if (step >= 0) desk.undoSteps.splice(step, 1);
  decide(patient, { action: "undo" });
}

/** Show what another coder or an import has done, unless a dialog is open: its decision then finds the conflict. */
export async function catchUp() {
  const shown = desk.patient;
  if (!shown || !coder || desk.waiting) return;
  const response = await sendOnce("POST", "register/patient", { key: shown.key, ...visitor() });
  /** @type {Patient | null} */
  const latest = response?.ok ? JSON.parse(await response.content.text()) : null;
  await pointerReleased();
  if (desk.waiting || desk.patient !== shown) return;
  drawStatus(latest ? undefined : phrases.disconnected);
  if (!latest || document.querySelector("dialog[open]")) return;
  inTurn(async () => {
    if (latest.revision !== shown.revision) {
      await showPatient(latest);
      notify(say("patientChanged", lastChange(latest)));
    } else {
      drawOthers(latest);
      if (!byId("list").matches(":hover")) await drawQueue();
    }
  });
}
