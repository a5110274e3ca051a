// The entry point of the workstation's page of notes, which leads to the patients' page if the project codes tumours.
import { phrases, registry } from "./data.js";
import { byId, element, inputById } from "./dom.js";
import { addNoteKeys } from "./keys.js";
import { linkedNote, linkTo, setLinkedNote } from "./links.js";
import { projectStore } from "./project_store.js";
import { inTurn, notify, session } from "./session.js";
import { startPage } from "./start.js";

/**
 * Go to the patients' page, at a note's patient or else at its queue, once every decision is stored.
 * @param {number} [key]
 */
const goToPatients = (key) => inTurn(() => location.assign(linkTo("patients", key)));

/** List the notes of the open note's patient. */
function searchForPatient() {
  const patient = session.note?.patient;
  if (!patient) return notify(phrases.noPatient);
  inputById("search").value = patient;
  byId("search").dispatchEvent(new Event("input"));
}

const showPatient = () => (registry ? goToPatients(session.note?.key) : searchForPatient());
byId("patient").onclick = showPatient;
addNoteKeys({ v: showPatient });
if (registry)
  byId("undo").before(element("button", { id: "patients", onclick: () => goToPatients() }, phrases.patients));

// After a reload the tab's own last note is opened, and not the link's again.
const wantedNote = linkedNote();
setLinkedNote();
startPage({ ...projectStore, lastOpened: () => wantedNote ?? projectStore.lastOpened() });
