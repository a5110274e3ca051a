// The coder's name, which goes with every decision. A tab keeps its own, and offers the last one that this browser had.
import { phrases } from "./data.js";
import { browserStorage, byId, inputById, showDialog } from "./dom.js";

const CODER_KEY = "codifica:coder";

export let coder = "";

/** Take the name that this tab had before a reload, or on the workstation's other page. */
export function setUpCoder() {
  setCoder(browserStorage("sessionStorage")?.getItem(CODER_KEY) ?? "");
  byId("coder").onclick = askName;
}

export async function askName() {
  const field = inputById("name");
  field.value = coder || (browserStorage("localStorage")?.getItem(CODER_KEY) ?? "");
  const answered = showDialog("sign-in");
  field.select();
  if (await answered) setCoder(field.value.trim());
}

/** @param {string} name */
function setCoder(name) {
  coder = name;
  byId("coder").textContent = name || phrases.coder;
  if (!name) return;
  browserStorage("sessionStorage")?.setItem(CODER_KEY, name);
  try {
    browserStorage("localStorage")?.setItem(CODER_KEY, name);
  } catch {
    // The storage is full, and the name is only a convenience.
  }
}
