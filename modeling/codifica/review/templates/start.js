// What every form of the page does when it opens.
import { setUpCoder } from "./coder.js";
import { registry } from "./data.js";
import { byId, showDialog } from "./dom.js";
import { setUpGestures } from "./gestures.js";
import { showHistory } from "./history.js";
import { addNoteKeys, setUpKeys, TUMOUR_KEYS } from "./keys.js";
import { setUpList } from "./list.js";
import { setUpMentions } from "./mentions.js";
import { setUpNote } from "./note.js";
import { setUpPicker } from "./picker.js";
import { redo, setFailure, startSession, undo } from "./session.js";
import { setUpText } from "./text.js";
import { addTumour } from "./tumours.js";
/** @import { Store } from "./types.js" */

/**
 * Connect the page's controls, and show a store's notes.
 * @param {Store} store
 */
export function startPage(store) {
  setUpCoder();
  setUpPicker();
  setUpList();
  setUpText();
  setUpMentions();
  setUpNote();
  setUpGestures();
  setUpKeys();
  byId("saving").onclick = () => setFailure(null);
  byId("undo").onclick = undo;
  byId("redo").onclick = redo;
  byId("download").onclick = store.download;
  byId("help").onclick = () => showDialog("help-view");
  byId("history").onclick = showHistory;
  if (registry) {
    byId("add-tumour").onclick = addTumour;
    addNoteKeys(TUMOUR_KEYS);
  }
  startSession(store);
}
