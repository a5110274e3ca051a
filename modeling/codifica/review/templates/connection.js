// Requests to the workstation's server, which may stop, or come back with another token or another project.
import { askName, coder } from "./coder.js";
import { phrases, projectId } from "./data.js";
import { answerDialog, byId, inputById } from "./dom.js";
import { enterToken, fetchWithToken, hasToken, onSharedToken } from "./token.js";
/** @import { PhraseName } from "./types.js" */

/** How often a page asks whether what it shows has changed, which also tells other coders that it is open. */
export const POLL_MILLISECONDS = 3000;
const RETRY_MILLISECONDS = 1000;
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

export const tabId = Math.random().toString(36).slice(2);
/**
 * The open request for the token, which all refused requests wait for.
 * @type {Promise<void> | null}
 */
let tokenQuestion = null;

export const visitor = () => ({ tab: tabId, coder });

/**
 * Send one request. Return the answer, or null where the server cannot be reached or breaks off.
 * @param {string} method
 * @param {string} path
 * @param {object} [body]
 * @param {RequestInit} [options]
 */
export async function sendOnce(method, path, body, options = {}) {
  const headers = { "Codifica-Project": String(projectId) };
  try {
    const response = await fetchWithToken(path, { ...options, method, headers, body: body && JSON.stringify(body) });
    return { ok: response.ok, status: response.status, content: await response.blob() };
  } catch {
    return null;
  }
}

/**
 * Send a request until the server answers it, and return the answer.
 * @param {string} method
 * @param {string} path
 * @param {object | undefined} body
 * @param {(obstacle: PhraseName) => void} onObstacle Is called before each wait, with what the coder should be told.
 */
export async function sendUntilAnswered(method, path, body, onObstacle) {
  for (;;) {
    const response = await sendOnce(method, path, body);
    const obstacle = response && OBSTACLES[response.status];
    if (!response || obstacle) {
      onObstacle(obstacle ?? "offline");
      await new Promise((resolve) => setTimeout(resolve, RETRY_MILLISECONDS));
    } else if (response.status === 401) {
      tokenQuestion ??= askToken().finally(() => (tokenQuestion = null));
      await tokenQuestion;
    } else {
      return response;
    }
  }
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

/** Tell the server when this tab closes, so that other coders no longer pass over what it had open. */
export function announceLeaving() {
  addEventListener("pagehide", () => sendOnce("POST", "leave", visitor(), { keepalive: true }));
}
