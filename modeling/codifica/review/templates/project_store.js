// The workstation's store. A decision counts once the server has it on disk.
import { askName, coder } from "./coder.js";
import { announceLeaving, POLL_MILLISECONDS, sendOnce, sendUntilAnswered, tabId, visitor } from "./connection.js";
import { phrases, projectId } from "./data.js";
import { browserStorage, inputById, saveFile, showDialog } from "./dom.js";
import { withoutPatientData } from "./edits.js";
import { catchUp, Conflict, drawStatus, inTurn, notify, session, setFailure, setStalled } from "./session.js";
import { joinWithDots } from "./strings.js";
/** @import { PhraseName, Store } from "./types.js" */

const OPEN_NOTE_KEY = `codifica:${projectId}`;
/** Before a note's key, this names the decision on it that the server has not yet answered. */
const UNANSWERED_PREFIX = `codifica:unanswered:${projectId}:`;

const tabStorage = browserStorage("sessionStorage");
const lastingStorage = browserStorage("localStorage");
let isSaving = false;

/**
 * Send a request until the server answers, and return the content. Meanwhile no input is taken, so nothing is
 * decided unseen.
 * @param {string} method
 * @param {string} path
 * @param {object} [body]
 */
async function request(method, path, body) {
  const response = await sendUntilAnswered(method, path, body, stall);
  // A project that can be read may still be one that cannot be written.
  if (session.isStalled && (!isSaving || method === "PUT")) {
    notify("");
    setStalled(false);
  }
  if (response.status === 409) throw new Conflict(JSON.parse(await response.content.text()));
  if (response.status === 404) {
    // The note was taken out of the project.
    tabStorage?.removeItem(OPEN_NOTE_KEY);
    setTimeout(() => location.reload());
  }
  if (!response.ok) throw new Error(`the server answered ${response.status}`);
  return response.content;
}

/**
 * @param {string} method
 * @param {string} path
 * @param {object} [body]
 */
export async function requestJson(method, path, body) {
  const content = await request(method, path, body);
  return JSON.parse(await content.text());
}

/**
 * Stop taking input, and tell the coder why.
 * @param {PhraseName} obstacle
 */
function stall(obstacle) {
  setStalled(true);
  notify(joinWithDots(phrases[obstacle], isSaving && phrases.decisionWaits), true);
  drawStatus();
}

/**
 * Send a decision, and return the saved note. The browser keeps the decision until the server has answered, so that it
 * outlives a reload or a closed tab.
 * @param {number} key
 * @param {object} decision It has no id, column or word of the note.
 */
async function sendDecision(key, decision) {
  try {
    lastingStorage?.setItem(UNANSWERED_PREFIX + key, JSON.stringify(decision));
  } catch {
    // The storage is full, so only the open page has the decision, and it warns before it is left.
  }
  isSaving = true;
  drawStatus();
  try {
    return await requestJson("PUT", `notes/${key}`, decision);
  } finally {
    isSaving = false;
    lastingStorage?.removeItem(UNANSWERED_PREFIX + key);
  }
}

/** Send the decisions that were still waiting when a page of this project was closed. */
async function sendUnanswered() {
  const entries = Object.entries(lastingStorage ?? {}).filter(([name]) => name.startsWith(UNANSWERED_PREFIX));
  for (const [name, decision] of entries) {
    try {
      await sendDecision(Number(name.slice(UNANSWERED_PREFIX.length)), JSON.parse(decision));
    } catch (error) {
      if (!(error instanceof Conflict)) throw error;
      setFailure(error.current);
    }
  }
}

/** @type {Store} */
export const projectStore = {
  async start() {
    // An empty list shows whether a token is needed, so that one dialog asks for the name and the token.
    await requestJson("POST", "notes", { states: [], limit: 0, tab: tabId });
    await sendUnanswered();
    while (!coder) await askName();
    setInterval(() => session.isStalled || catchUp(), POLL_MILLISECONDS);
    announceLeaving();
  },
  lastOpened() {
    const key = tabStorage?.getItem(OPEN_NOTE_KEY);
    return key ? Number(key) : undefined;
  },
  open(key) {
    tabStorage?.setItem(OPEN_NOTE_KEY, String(key));
    return requestJson("POST", `notes/${key}`, visitor());
  },
  async peek(key) {
    const response = await sendOnce("POST", `notes/${key}`, visitor());
    if (!session.waiting) drawStatus(response?.ok ? undefined : phrases.disconnected);
    return response?.ok ? new Response(response.content).json().catch(() => null) : null;
  },
  list: (query) => requestJson("POST", "notes", { ...query, tab: tabId }),
  save: ({ key, revision }, record, action) =>
    sendDecision(key, { revision, record: withoutPatientData(record), action, coder }),
  history: ({ key }) => requestJson("GET", `notes/${key}/history`),
  // A decision may also wait behind another input.
  isUnsaved: () => session.note !== null && session.waiting > 0,
  status() {
    if (session.isStalled) return session.waiting ? phrases.unsaved : phrases.disconnected;
    return isSaving ? phrases.saving : phrases.saved;
  },
  async download() {
    const format = await showDialog("export-view");
    if (!format) return;
    inTurn(async () => {
      drawStatus(phrases.exporting);
      const file = await request("POST", "export", { format, done_only: inputById("done-only").checked });
      saveFile(file, `reviewed.${format}`);
      drawStatus();
    });
  },
};
