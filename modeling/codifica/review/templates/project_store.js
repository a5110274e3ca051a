// The workstation's store. A decision counts once the server has it on disk.
import { phrases, projectId } from "./data.js";
import { browserStorage, byId, inputById, requestHeaders, saveFile, showDialog } from "./dom.js";
import { askName, catchUp, Conflict, inTurn, notify, session } from "./session.js";
import { joinWithDots } from "./strings.js";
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
let accessToken = tabStorage?.getItem("codifica:token") ?? "";
let isSaving = false;

const visitor = () => ({ tab: tabId, coder: session.coder });

/**
 * Send one request. Return the answer, or null where the server cannot be reached or breaks off.
 * @param {string} method
 * @param {string} path
 * @param {object} [body]
 * @param {RequestInit} [options]
 */
async function sendOnce(method, path, body, options = {}) {
  const headers = { ...requestHeaders(accessToken), "Codifica-Project": String(projectId) };
  try {
    const response = await fetch(path, { method, headers, body: body && JSON.stringify(body), ...options });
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
      await askToken();
    } else {
      if (session.isStalled) notify("");
      session.isStalled = false;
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
  session.isStalled = true;
  notify(joinWithDots(phrases[obstacle], isSaving && phrases.decisionWaits), true);
  byId("saving").textContent = isSaving ? phrases.unsaved : "";
  await new Promise((resolve) => setTimeout(resolve, RETRY_MILLISECONDS));
}

async function askToken() {
  const field = inputById("key");
  byId("asks-token").hidden = false;
  byId("wrong-token").textContent = accessToken ? phrases.wrongToken : "";
  field.value = "";
  const answered = askName();
  if (inputById("name").value) field.focus();
  await answered;
  accessToken = field.value.trim();
  tabStorage?.setItem("codifica:token", accessToken);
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
  isUnsaved: () => isSaving,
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
