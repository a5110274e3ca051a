// The entry point of the service's page, which codes pasted notes and adds each to the review once.
import { phrases } from "./data.js";
import { browserStorage, buttonById, byId, focusAndSelect, focused, inputById, required } from "./dom.js";
import { addPageNote, pageNotes, pageStore } from "./page_store.js";
import { openNote } from "./session.js";
import { startPage } from "./start.js";
import { enterToken, fetchWithToken, hasToken } from "./token.js";
/** @import { PhraseName, Store } from "./types.js" */

/** @type {Record<number, PhraseName | undefined>} */
const REFUSALS = { 401: "wrongToken", 413: "tooLong", 503: "serverBusy" };

// These hold a patient's text, so they go only in the storage that ends with the tab.
const tabStorage = browserStorage("sessionStorage");
const RECORDS_KEY = "codifica:pasted";
const DRAFT_KEY = "codifica:draft";
const OPEN_NOTE_KEY = "codifica:open";
/** The keys whose latest value the browser had no room for. */
const unkeptKeys = new Set();

/**
 * @param {string} key
 * @param {unknown} value
 */
function keepForReload(key, value) {
  try {
    required(tabStorage).setItem(key, JSON.stringify(value));
    unkeptKeys.delete(key);
  } catch {
    unkeptKeys.add(key);
  }
}

/** @param {string} key */
const keptValue = (key) => JSON.parse(tabStorage?.getItem(key) ?? "null");

/** @type {Store} */
const serviceStore = {
  ...pageStore,
  async start() {
    for (const record of keptValue(RECORDS_KEY) ?? []) addPageNote(record);
    await pageStore.start();
  },
  lastOpened: () => pageNotes[keptValue(OPEN_NOTE_KEY)]?.key,
  open(key) {
    keepForReload(OPEN_NOTE_KEY, key);
    return pageStore.open(key);
  },
  isUnsaved: () => unkeptKeys.size > 0 || pageStore.isUnsaved(),
};

/**
 * Have the service code a text, and return the new note. If that fails, say why and return null.
 * @param {string} text
 */
async function annotate(text) {
  enterToken(inputById("token").value);
  const body = JSON.stringify({ text, id: String(pageNotes.length + 1) });
  const response = await fetchWithToken("annotate", { method: "POST", body }).catch(() => null);
  const record = response?.ok && (await response.json().catch(() => null));
  if (record) return addPageNote(record);
  let cause = response ? (REFUSALS[response.status] ?? "failed") : "unreachable";
  if (response?.status === 401) {
    if (!hasToken()) cause = "needsToken";
    byId("token").hidden = false;
    focusAndSelect("token");
  }
  byId("failure").textContent = phrases[cause];
  return null;
}

/** @param {boolean} isSending */
function drawPasteForm(isSending) {
  inputById("text").readOnly = isSending;
  buttonById("send").disabled = isSending;
  byId("send").textContent = isSending ? phrases.sending : phrases.send;
}

/** @param {SubmitEvent} event */
async function submitPasted(event) {
  event.preventDefault();
  if (buttonById("send").disabled) return;
  const text = inputById("text").value;
  byId("failure").textContent = "";
  drawPasteForm(true);
  const note = pageNotes.find(({ original }) => original.text === text) ?? (await annotate(text));
  drawPasteForm(false);
  if (!note) return;
  inputById("text").value = "";
  keepForReload(DRAFT_KEY, "");
  const pasted = pageNotes.map(({ original }) => original);
  keepForReload(RECORDS_KEY, pasted);
  focused().blur();
  openNote(note.key);
}

byId("paste").onsubmit = submitPasted;
inputById("text").value = keptValue(DRAFT_KEY) ?? "";
byId("text").oninput = () => keepForReload(DRAFT_KEY, inputById("text").value);
startPage(serviceStore);
