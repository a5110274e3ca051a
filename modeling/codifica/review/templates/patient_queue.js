// The queue of patients, its search, and the accuracy that is measured on its random sample.
import { tabId } from "./connection.js";
import { phrases } from "./data.js";
import {
  buttonById,
  buttonRow,
  byId,
  div,
  element,
  fill,
  inputById,
  keepingFocus,
  oneLine,
  pointerReleased,
  reveal,
  span,
} from "./dom.js";
import { stateOf } from "./patient_primaries.js";
import { ask, desk, fetchPatient, inTurn, notify, openPatient } from "./patient_session.js";
import { patientId, showPatient } from "./patient_view.js";
import { formatCount, joinWithDots, say } from "./strings.js";
/** @import { Accuracy, Queue, QueueEntry } from "./patient_types.js" */

const PAGE_SIZE = 50;
const TYPING_PAUSE_MILLISECONDS = 150;
/** With fewer checked rows, the interval is too wide for the share to mean much. */
const FEWEST_CHECKED = 20;

const listing = {
  /** @type {"queue" | "all"} */
  kind: "queue",
  /** @type {QueueEntry[]} */
  patients: [],
  total: 0,
  offset: 0,
  /** Where the open patient stands in the page, or last stood. */
  position: 0,
  /** The open patient's key and the rows on the screen, as JSON. */
  drawn: "",
};

const searchText = () => inputById("search").value.trim();
/** Whoever looks for a patient wants them found, in the queue or not. */
const listedKind = () => (searchText() ? "all" : listing.kind);
const isLastPage = () => listing.offset + PAGE_SIZE >= listing.total;
/** @param {QueueEntry} entry */
const isOpenHere = ({ key }) => key === desk.patient?.key;
/** @param {QueueEntry} entry */
const isFree = (entry) => !entry.others.length && !isOpenHere(entry);

/** @param {QueueEntry} entry */
function queueRow(entry) {
  const { key, primaries, others } = entry;
  const states = primaries.map(stateOf);
  const state = ["needs_review", "sampled", "corrected", "confirmed"].find((name) => states.includes(name));
  const codes = joinWithDots(...primaries.map(({ topography, morphology }) => `${topography} ${morphology}`));
  const flag = others.length
    ? span("flag others", others.join(", "))
    : state && span(`flag ${state}`, phrases.primaryStates[state]);
  return buttonRow(
    { id: `patient-${key}`, onclick: () => openPatient(key), ariaCurrent: String(isOpenHere(entry)) },
    div("bar", element("b", { className: "line" }, patientId(entry)), flag),
    oneLine("quiet", codes || phrases.noTumour),
  );
}

/** @param {Accuracy} accuracy */
function drawAccuracy({ sampled, checked, right, interval }) {
  /** @param {number} share */
  const percent = (share) =>
    share.toLocaleString(document.documentElement.lang, { style: "percent", maximumFractionDigits: 1 });
  if (interval && checked >= FEWEST_CHECKED) {
    const [low, high] = interval.map(percent);
    fill("share", element("b", {}, percent(right / checked)), " ", span("quiet", say("interval", { low, high })));
  } else {
    fill("share", phrases.tooFewChecked);
  }
  const counts = { right: formatCount(right), checked: formatCount(checked), sampled: formatCount(sampled) };
  byId("sample").textContent = say("sampleCounts", counts);
}

/**
 * Ask the server for the current page of the list, and draw it with the accuracy.
 * @returns {Promise<void>}
 */
export async function drawQueue() {
  const query = { kind: listedKind(), search: searchText(), offset: listing.offset, limit: PAGE_SIZE, tab: tabId };
  /** @type {Queue} */
  const { total, patients, accuracy } = await ask("queue", query);
  if (!patients.length && listing.offset) return turnPage(-1);
  await pointerReleased();
  Object.assign(listing, { total, patients });
  if (patients.some(isOpenHere)) listing.position = patients.findIndex(isOpenHere);
  // Drawing the same again would only take the pointer's target and the scrolling away.
  const drawn = JSON.stringify([desk.patient?.key, patients]);
  if (drawn !== listing.drawn) {
    keepingFocus(() => fill("list", ...patients.map(queueRow)));
    reveal(document.querySelector("#list [aria-current=true]"), byId("list"));
    listing.drawn = drawn;
  }
  const [first, last] = [listing.offset + 1, listing.offset + patients.length].map(formatCount);
  byId("range").textContent = total ? say("range", { first, last, total: formatCount(total) }) : phrases.noPatients;
  byId("no-patient").textContent = total || query.kind === "all" ? phrases.choosePatient : phrases.queueDone;
  buttonById("earlier").disabled = !listing.offset;
  buttonById("later").disabled = isLastPage();
  for (const kind of ["queue", "all"]) byId(`kind-${kind}`).ariaPressed = String(kind === query.kind);
  drawAccuracy(accuracy);
}

/** @param {number} step */
function turnPage(step) {
  listing.offset = Math.max(listing.offset + step * PAGE_SIZE, 0);
  listing.position = 0;
  byId("list").scrollTop = 0;
  return drawQueue();
}

function listFromTop() {
  listing.offset = 0;
  return turnPage(0);
}

/**
 * Return the nearest suitable patient after or before the open one, turning pages as needed.
 * @param {1 | -1} step
 * @param {(entry: QueueEntry) => boolean} isSuitable
 */
async function neighbour(step, isSuitable) {
  // Once the open patient has left the list, the next one stands where they stood.
  let ahead = step > 0 ? listing.patients.slice(listing.position) : listing.patients.slice(0, listing.position);
  for (;;) {
    const entry = (step > 0 ? ahead : [...ahead].reverse()).find(isSuitable);
    if (entry || (step > 0 ? isLastPage() : !listing.offset)) return entry;
    await turnPage(step);
    ahead = listing.patients;
  }
}

/** @param {1 | -1} step */
export function stepPatient(step) {
  inTurn(async () => {
    const entry = await neighbour(step, (other) => !isOpenHere(other));
    if (entry) await showPatient(await fetchPatient({ key: entry.key }));
  });
}

/** Open the next patient whom no other coder has open. The queue starts again from its top if need be. */
export async function openNextFree() {
  let entry = await neighbour(1, isFree);
  if (!entry && listedKind() === "queue") {
    await listFromTop();
    entry = listing.patients.find(isFree);
    if (!entry && desk.patient) notify(listing.total ? phrases.queueTaken : phrases.queueDone);
  }
  if (entry) await showPatient(await fetchPatient({ key: entry.key }));
}

/** @param {"queue" | "all"} kind */
function listKind(kind) {
  listing.kind = kind;
  inputById("search").value = "";
  inTurn(listFromTop);
}

export const toggleKind = () => listKind(listedKind() === "queue" ? "all" : "queue");

export function setUpQueue() {
  let typingTimer = 0;
  const search = byId("search");
  search.oninput = () => {
    clearTimeout(typingTimer);
    typingTimer = setTimeout(() => inTurn(listFromTop), TYPING_PAUSE_MILLISECONDS);
  };
  search.onkeydown = (event) => {
    if (event.key !== "Enter") return;
    clearTimeout(typingTimer);
    inTurn(async () => {
      await listFromTop();
      if (!listing.patients.length) return;
      search.blur();
      await showPatient(await fetchPatient({ key: listing.patients[0].key }));
    });
  };
  byId("kind-queue").onclick = () => listKind("queue");
  byId("kind-all").onclick = () => listKind("all");
  byId("earlier").onclick = () => inTurn(() => turnPage(-1));
  byId("later").onclick = () => inTurn(() => turnPage(1));
}
