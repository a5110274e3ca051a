// The note's tumours: each field beside the words that it rests on, and the edit checks under them.
import { asMorphology, failing, isReportable } from "./checks.js";
import {
  codeLabel,
  describe,
  explainCode,
  grades,
  isPaired,
  mentionCodes,
  morphologies,
  normalisedTnm,
  sides,
  siteLabel,
  sites,
} from "./codes.js";
import { phrases, registry } from "./data.js";
import { byId, div, element, fillAroundFocus, focusAndSelect, paragraph, required, reveal, span } from "./dom.js";
import {
  cancersWithoutTumour,
  evidenceFor,
  isEdited,
  isRejected,
  morphologyOf,
  objectionsTo,
  recodeMention,
  restsOn,
  setEvidence,
  setFact,
  setField,
} from "./edits.js";
import { isCancelled } from "./heading.js";
import { pickCode } from "./picker.js";
import { currentMention, currentNote, currentRecord, decide, inTurn, notify, session } from "./session.js";
import { excerpt, formatPercent, joinWithDots, reasonText, say } from "./strings.js";
import { pointAt, queryAt, takeSelection } from "./text.js";
/** @import { Mention, NoteRecord, PickedField, Span, Tumour, TumourField } from "./types.js" */

/** @typedef {(tumour: Tumour, draft: NoteRecord) => void} TumourEdit */

/** The most characters that are quoted on each side of a field's evidence. */
const QUOTE_CONTEXT = 14;
const FIELD_CHOICES = { topography: sites, morphology: morphologies, grade: grades, laterality: sides };

/** @param {number} index */
const tumourAt = (index) => session.note?.record.tumours?.[index];
/** @param {number} index */
const tumourName = (index) => (index ? `${phrases.tumour} ${index + 1}` : phrases.principalTumour);
/**
 * Return whether a tumour's side can be chosen, or is there to be emptied.
 * @param {Tumour} tumour
 */
const takesSide = ({ topography, laterality }) => isPaired(topography) || Boolean(laterality);

/**
 * Make a decision on a tumour, unless another note is open by the time this input's turn comes.
 * @param {number} index
 * @param {string} action
 * @param {TumourEdit} edit
 */
function editTumour(index, action, edit) {
  const { key } = currentNote();
  inTurn(async () => {
    if (currentNote().key !== key || !tumourAt(index)) return;
    await decide(action, (draft) => {
      edit(required(draft.tumours)[index], draft);
    });
  });
}

/**
 * @param {number} index
 * @param {TumourField} field
 * @param {string | boolean} value
 * @param {Span | null} place
 */
function changeField(index, field, value, place = takeSelection()) {
  editTumour(index, field, (tumour) => setField(tumour, field, value, place));
}

/**
 * Ask the coder for a field's value. Any selected words become its evidence.
 * @param {number} index
 * @param {PickedField} field
 */
export async function pickField(index, field) {
  const tumour = tumourAt(index);
  if (!tumour) return;
  if (field === "laterality" && !takesSide(tumour)) return notify(say("hasNoSide", { site: tumour.topography }));
  const place = takeSelection();
  const list = FIELD_CHOICES[field];
  const options = { query: "", offered: list.codes };
  if (field === "topography" || field === "morphology") {
    options.query = place ? queryAt(place) : "";
    options.offered = list.codes.filter((code) => code.startsWith(tumour[field].slice(0, 3)) && list.label(code));
  }
  const title = joinWithDots(phrases.fields[field], `${tumourName(index)}: ${tumour.topography} ${tumour.morphology}`);
  reveal(document.getElementById(`${field}-${index}`), byId("findings"));
  const code = await pickCode(list, title, options);
  if (code != null) changeField(index, field, code, place);
}

/**
 * Go to a tumour's stage, so that what is typed replaces it.
 * @param {number} index
 */
export function goToStage(index) {
  if (tumourAt(index)) focusAndSelect(`tnm-${index}`);
}

/** Ask for a new tumour's morphology and site, starting from the selected words or else from the current mention. */
export async function addTumour() {
  const selected = takeSelection();
  const mention = currentMention();
  const query = selected ? queryAt(selected) : morphologyOf(mention?.code);
  const morphology = await pickCode(morphologies, joinWithDots(phrases.newTumour, phrases.fields.morphology), {
    query,
  });
  if (!morphology) return;
  const topography = await pickCode(sites, joinWithDots(phrases.newTumour, phrases.fields.topography));
  if (!topography) return;
  const evidence = selected ?? (morphologyOf(mention?.code) === morphology ? mention : null);
  inTurn(async () => {
    await decide("addTumour", (draft) => {
      const tumour = { morphology, topography, description: describe(morphology), review: "added" };
      setEvidence(tumour, "morphology", evidence);
      draft.tumours = [...(draft.tumours ?? []), tumour];
      session.tumour = draft.tumours.length - 1;
    });
    reveal(document.querySelector(".tumour.current"), byId("findings"));
  });
}

/**
 * Return a tumour on one line, for the history and the patient's view.
 * @param {Tumour} tumour
 */
export function tumourLine({ morphology, topography, description, grade, laterality = "", tnm, metastatic }) {
  const details = joinWithDots(
    codeLabel(morphology, description),
    grade && `${phrases.fields.grade} ${grade}`,
    phrases.sides[laterality],
    tnm,
    metastatic && phrases.fields.metastatic,
  );
  return element(
    "div",
    {},
    span("code", topography),
    ` ${siteLabel(topography)} · `,
    span("code", morphology),
    ` ${details}`,
  );
}

/**
 * Return a button that quotes evidence among a few whole words of its line, and points at it in the text.
 * @param {Span} place
 */
function quoteButton(place) {
  const { text } = currentRecord();
  const words = excerpt(text, place.start, place.end);
  let before = excerpt(text, place.start - QUOTE_CONTEXT, place.start).replace(/^[^]*\n/, " ");
  if (place.start > QUOTE_CONTEXT) before = before.replace(/^\S*/, "");
  const after = excerpt(text, place.end, place.end + QUOTE_CONTEXT)
    .replace(/\n[^]*$/, " ")
    .replace(/\s\S*$/, "");
  const hasRoom = words.length < 2 * QUOTE_CONTEXT;
  const properties = { className: "quote", tabIndex: -1, title: words, onclick: () => pointAt(place) };
  return element("button", properties, hasRoom && before, element("b", {}, words), hasRoom && after);
}

/**
 * Return the row of a field or a fact: its name, its control, its evidence, and a button that changes the evidence.
 * @param {Tumour} tumour
 * @param {number} index
 * @param {string} field
 * @param {HTMLElement} control
 */
function fieldRow(tumour, index, field, control) {
  control.id = `${field}-${index}`;
  const label = element("label", { htmlFor: control.id }, phrases.fields[field] ?? field);
  const evidence = evidenceFor(tumour, field);
  const pin = element(
    "button",
    { className: "pin", title: phrases.useAsEvidence, ariaLabel: phrases.useAsEvidence },
    "❞",
  );
  pin.onclick = () => {
    const place = takeSelection();
    editTumour(index, "evidence", (edited) => setEvidence(edited, field, place));
  };
  return div("field", label, control, evidence ? quoteButton(evidence) : span("quiet"), pin);
}

/**
 * @param {Tumour} tumour
 * @param {number} index
 */
function fieldRows(tumour, index) {
  /** @type {(field: PickedField, label: string) => HTMLElement} */
  const codeButton = (field, label) => {
    const properties = { className: "value", title: label, onclick: () => pickField(index, field) };
    return element("button", properties, span("code", tumour[field]), label);
  };
  /** @param {PickedField} field */
  const choiceButton = (field) =>
    element("button", { onclick: () => pickField(index, field) }, FIELD_CHOICES[field].label(tumour[field] ?? ""));
  const tnm = element("input", {
    defaultValue: tumour.tnm ?? "",
    maxLength: 40,
    autocomplete: "off",
    placeholder: phrases.notStated,
  });
  tnm.onchange = () => {
    // What is no stage is kept too, and fails a check until it is mended.
    tnm.value = normalisedTnm(tnm.value) ?? tnm.value.trim();
    changeField(index, "tnm", tnm.value);
  };
  const metastatic = element("input", { type: "checkbox", checked: Boolean(tumour.metastatic) });
  metastatic.onchange = () => changeField(index, "metastatic", metastatic.checked);
  const controls = {
    topography: codeButton("topography", siteLabel(tumour.topography)),
    morphology: codeButton(
      "morphology",
      codeLabel(tumour.morphology, tumour.description) || explainCode(tumour.morphology),
    ),
    grade: choiceButton("grade"),
    laterality: takesSide(tumour)
      ? choiceButton("laterality")
      : element("button", { disabled: true }, phrases.unpaired),
    tnm,
    metastatic,
  };
  return Object.entries(controls).map(([field, control]) => fieldRow(tumour, index, field, control));
}

/**
 * Return the row of a fact, with a drop-down list if it has a few values, and a field for a number otherwise.
 * @param {Tumour} tumour
 * @param {number} index
 * @param {string} name
 */
function factRow(tumour, index, name) {
  const { facts, counts } = required(registry);
  const values = facts[name];
  const stated = tumour.facts?.[name];
  const options = values.map(
    (value) => new Option(phrases.factValues[`${value}`] ?? `${value}`, `${value}`, value === stated, value === stated),
  );
  // A browser's own field for numbers would read 2,5 as 25, unless the browser is in Spanish.
  const numberField = {
    inputMode: "decimal",
    pattern: counts.includes(name) ? " *\\d+ *" : " *\\d+([.,]\\d+)? *",
    title: counts.includes(name) ? phrases.wholeNumber : phrases.number,
    maxLength: 10,
    autocomplete: /** @type {const} */ ("off"),
    placeholder: phrases.notStated,
  };
  const control = values.length
    ? element("select", {}, new Option(phrases.notStated, ""), ...options)
    : element("input", { ...numberField, defaultValue: `${stated ?? ""}` });
  const enteredValue = () => {
    if (control.value === "") return undefined;
    if (values.length) return values.find((value) => `${value}` === control.value);
    return Number(control.value.replace(",", "."));
  };
  control.onchange = () => {
    if (!control.reportValidity()) return;
    const value = enteredValue();
    const place = takeSelection();
    editTumour(index, "fact", (edited) => setFact(edited, name, value, place));
  };
  return fieldRow(tumour, index, name, control);
}

/**
 * Return the rows of the facts that the report states, and a list from which the coder adds another.
 * @param {Tumour} tumour
 * @param {number} index
 */
function factRows(tumour, index) {
  const names = Object.keys(required(registry).facts);
  const stated = names.filter((name) => name in (tumour.facts ?? {}));
  const unstated = names.filter((name) => !stated.includes(name));
  const adder = element(
    "select",
    { id: `add-fact-${index}`, className: "add-fact", ariaLabel: phrases.addFact },
    element("option", { value: "", disabled: true, selected: true }, phrases.addFact),
    ...unstated.map((name) => new Option(phrases.fields[name] ?? name, name)),
  );
  adder.onchange = () => {
    const name = adder.value;
    adder.before(factRow(tumour, index, name));
    adder.selectedOptions[0].remove();
    byId(`${name}-${index}`).focus();
  };
  return [...stated.map((name) => factRow(tumour, index, name)), unstated.length > 0 && adder];
}

/**
 * Return an offer to give a corrected morphology to the tumour's mention too, since a model learns from the mentions.
 * @param {NoteRecord} record
 * @param {Tumour} tumour
 * @param {number} index
 */
function recodingOffer(record, tumour, index) {
  if (record.review === "done" || !isEdited(tumour)) return null;
  /** @param {Mention} mention */
  const differs = (mention) =>
    restsOn(tumour, mention) &&
    !isRejected(mention) &&
    ![asMorphology(mention.code), morphologyOf(mention.code)].includes(tumour.morphology);
  const mention = record.mentions.find(differs);
  if (!mention) return null;
  // The mention keeps its grade, and a metastasis its /6.
  const withEnding = tumour.morphology.slice(0, 5) + (mention.code ?? "").slice(5).replace("/H", "");
  const keepsEnding = asMorphology(withEnding) === tumour.morphology && mentionCodes.codes.includes(withEnding);
  const code = keepsEnding ? withEnding : tumour.morphology;
  const button = element("button", { id: `match-${index}` }, say("changeTo", { code }));
  button.onclick = () =>
    editTumour(index, "recode", (_, draft) => recodeMention(draft, required(draft.mentions.find(differs)), code));
  return paragraph("notice", `${say("mentionDiffers", { text: mention.text, code: mention.code ?? "—" })} `, button);
}

/**
 * @param {Tumour} tumour
 * @param {number} index
 */
function tumourHeading(tumour, index) {
  /** @type {(action: "makePrincipal" | "removeTumour", edit: TumourEdit) => HTMLElement} */
  const button = (action, edit) =>
    element("button", { id: `${action}-${index}`, onclick: () => editTumour(index, action, edit) }, phrases[action]);
  /** @type {TumourEdit} */
  const remove = (_, draft) => draft.tumours?.splice(index, 1);
  /** @type {TumourEdit} */
  const moveToFront = (edited, draft) => {
    remove(edited, draft);
    draft.tumours?.unshift(edited);
  };
  return div(
    "bar",
    element("b", {}, tumourName(index)),
    span("percent", formatPercent(tumour.score)),
    tumour.review && span(`flag ${tumour.review}`, phrases.tumourBadges[tumour.review] ?? tumour.review),
    !isReportable(tumour) && span("flag", phrases.notReportable.toLowerCase()),
    span("grow"),
    index > 0 && button("makePrincipal", moveToFront),
    button("removeTumour", remove),
  );
}

/**
 * @param {NoteRecord} record
 * @param {Tumour} tumour
 * @param {number} index
 */
function tumourCard(record, tumour, index) {
  const objections = failing(objectionsTo(tumour, record));
  const reasons = [...new Set([...objections, ...(tumour.reasons ?? [])])];
  const card = element(
    "section",
    { className: "tumour" },
    tumourHeading(tumour, index),
    ...fieldRows(tumour, index),
    ...reasons.map((reason) =>
      paragraph(objections.includes(reason) ? "notice failure" : "notice", reasonText(reason)),
    ),
    recodingOffer(record, tumour, index),
    ...factRows(tumour, index),
  );
  for (const type of ["focusin", "pointerdown"]) card.addEventListener(type, () => selectTumour(index));
  return card;
}

/**
 * Make a tumour the one that the keys change.
 * @param {number} selected
 */
export function selectTumour(selected) {
  session.tumour = selected;
  document.querySelectorAll(".tumour").forEach((card, index) => card.classList.toggle("current", index === selected));
}

/**
 * Return a sentence for each cancer that a note affirms and has no tumour for.
 * @param {NoteRecord} record
 */
export function missingTumours(record) {
  const sentences = cancersWithoutTumour(record).map(({ text, code }) => say("lacksTumour", { text, code: `${code}` }));
  return [...new Set(sentences)];
}

/** @param {NoteRecord} record */
export function drawTumours(record) {
  const { tumours, reportable, reasons = [] } = record;
  const verdict = reportable ? phrases.reportable : phrases.notReportable;
  byId("reportable").textContent = tumours ? verdict : phrases.noRegistry;
  const none = tumours?.length === 0 && paragraph("quiet", phrases.noTumourFound);
  const doubts = reportable || isCancelled(record) ? [] : reasons.map(reasonText);
  const cards = (tumours ?? []).map((tumour, index) => tumourCard(record, tumour, index));
  const notices = [...doubts, ...missingTumours(record)].map((text) => paragraph("notice", text));
  fillAroundFocus("tumours", none, ...notices, ...cards);
  selectTumour(tumours?.[session.tumour] ? session.tumour : 0);
}
