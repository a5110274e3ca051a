// The workstation's store. A decision counts once the server has it on disk.
import { phrases, projectId } from "./data.js";
import { answerDialog, browserStorage, byId, inputById, saveFile, showDialog } from "./dom.js";
import { askName, catchUp, Conflict, inTurn, notify, session, setStalled } from "./session.js";
import { joinWithDots } from "./strings.js";
import { enterToken, fetchWithToken, hasToken, onSharedToken } from "./token.js";
/** @import { PhraseName, Store } from "./types.js" */

const POLL_MILLISECONDS = 3000;
const RETRY_MILLISECONDS = 1000;
const OPEN_NOTE_KEY = `codifica:${projectId}`;
/**
 * The HTTP statuses after which a request is tried again, each with what the coder is told meanwhile.
 * @type {Record<number, PhraseName | undefined>}
 */
const OBSTACLES = {
  408: "offline",
  412: "otherProject",
  502: "offline",
  503: "offline",
  504: "offline",
  507: "cannotWrite",
};

const tabId = Math.random().toString(36).slice(2);
const tabStorage = browserStorage("sessionStorage");
let isSaving = false;
/**
 * The open request for the token, which all refused requests wait for.
 * @type {Promise<void> | null}
 */
let tokenQuestion = null;

const visitor = () => ({ tab: tabId, coder: session.coder });

/**
 * Send one request. Return the answer, or null where the server cannot be reached or breaks off.
 * @param {string} method
 * @param {string} path
 * @param {object} [body]
 * @param {RequestInit} [options]
 */
async function sendOnce(method, path, body, options = {}) {
  const headers = { "Codifica-Project": String(projectId) };
  try {
    const response = await fetchWithToken(path, { ...options, method, headers, body: body && JSON.stringify(body) });
    return { ok: response.ok, status: response.status, content: await response.blob() };
  } catch {
    return null;
  }
}

/**
 * Send a request until the server answers, and return the content. Meanwhile no input is taken, so nothing is
 * decided unseen.
 * @param {string} method
 * @param {string} path
 * @param {object} [body]
 */
async function request(method, path, body) {
  for (;;) {
    const response = await sendOnce(method, path, body);
    const obstacle = response && OBSTACLES[response.status];
    if (!response || obstacle) {
      await stall(obstacle ?? "offline");
    } else if (response.status === 401) {
      tokenQuestion ??= askToken().finally(() => (tokenQuestion = null));
      await tokenQuestion;
    } else {
      if (session.isStalled) notify("");
      setStalled(false);
      if (response.status === 409) throw new Conflict(JSON.parse(await response.content.text()));
      if (response.status === 404) {
        // The note was taken out of the project.
        tabStorage?.removeItem(OPEN_NOTE_KEY);
        location.reload();
      }
      if (!response.ok) throw new Error(`the server answered ${response.status}`);
      return response.content;
    }
  }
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
 * Stop taking input, tell the coder why, and wait a moment.
 * @param {PhraseName} obstacle
 */
async function stall(obstacle) {
  setStalled(true);
  notify(joinWithDots(phrases[obstacle], isSaving && phrases.decisionWaits), true);
  byId("saving").textContent = isSaving ? phrases.unsaved : "";
  await new Promise((resolve) => setTimeout(resolve, RETRY_MILLISECONDS));
}

/** Ask for the token, until it is entered here or the server's link is opened in another tab. */
async function askToken() {
  const field = inputById("key");
  byId("asks-token").hidden = false;
  byId("wrong-token").textContent = hasToken() ? phrases.wrongToken : phrases.needsToken;
  field.value = "";
  const answered = askName();
  if (inputById("name").value) field.focus();
  onSharedToken(() => answerDialog("sign-in", ""));
  await answered;
  onSharedToken(null);
  enterToken(field.value);
  byId("asks-token").hidden = true;
  byId("wrong-token").textContent = "";
}

/** @type {Store} */
export const projectStore = {
  async start() {
    // An empty list shows whether a token is needed, so that one dialog asks for the name and the token.
    await requestJson("POST", "notes", { states: [], limit: 0, tab: tabId });
    while (!session.coder) await askName();
    setInterval(() => session.isStalled || catchUp(), POLL_MILLISECONDS);
    addEventListener("pagehide", () => sendOnce("POST", "leave", visitor(), { keepalive: true }));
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
    if (!session.waiting) byId("saving").textContent = response?.ok ? projectStore.status() : phrases.disconnected;
    return response?.ok ? new Response(response.content).json().catch(() => null) : null;
  },
  list: (query) => requestJson("POST", "notes", { ...query, tab: tabId }),
  async save({ key, revision }, record, action) {
    isSaving = true;
    byId("saving").textContent = phrases.saving;
    const decision = { revision, record: { ...record, text: "", columns: {} }, action, coder: session.coder };
    try {
      return await requestJson("PUT", `notes/${key}`, decision);
    } finally {
      isSaving = false;
    }
  },
  history: ({ key }) => requestJson("GET", `notes/${key}/history`),
  // A decision may also wait behind another input.
  isUnsaved: () => isSaving || session.waiting > 1,
  status: () => phrases.saved,
  async download() {
    const format = await showDialog("export-view");
    if (!format) return;
    inTurn(async () => {
      byId("saving").textContent = phrases.exporting;
      const file = await request("POST", "export", { format, done_only: inputById("done-only").checked });
      saveFile(file, `reviewed.${format}`);
      byId("saving").textContent = projectStore.status();
    });
  },
};
