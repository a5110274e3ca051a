// The note's mentions, and the panel that corrects the current one.
import { codeLabel, explainCode, mentionCodes } from "./codes.js";
import { phrases, registry, vocabulary } from "./data.js";
import {
  buttonById,
  buttonRow,
  byId,
  div,
  element,
  fill,
  fillAroundFocus,
  keepingFocus,
  oneLine,
  span,
} from "./dom.js";
import {
  addMention,
  allMentions,
  isEdited,
  isSameSpan,
  markMention,
  moveMention,
  recodeMention,
  restsOn,
  setMentionAttribute,
} from "./edits.js";
import { listedNotes } from "./list.js";
import { pickCode } from "./picker.js";
import { currentMention, currentNote, currentRecord, decide, inTurn, notify, session, store } from "./session.js";
import { badge, excerpt, formatPercent, joinWithDots, say } from "./strings.js";
import { drawSelectionButtons, flagsOf, markPieces, pointAt, queryAt, takeSelection } from "./text.js";
import { selectTumour } from "./tumours.js";
/** @import { Mention, NoteRecord, ScoredCode, Span } from "./types.js" */

/** @param {string} name */
const translated = (name) => phrases.names[name] ?? name;

/** @param {ScoredCode} scored */
function codeCells({ code, description, score }) {
  const label = codeLabel(code, description) || explainCode(code);
  return [span("code", code), oneLine("grow", label), span("percent", formatPercent(score))];
}

/**
 * Return a drop-down list of values, which has the current one even if the task does not.
 * @param {string} id
 * @param {string} label
 * @param {string[]} values
 * @param {string} current
 * @param {(value: string) => void} onChoice
 */
function dropDown(id, label, values, current, onChoice) {
  const options = [...new Set([...values, current])].map(
    (value) => new Option(translated(value), value, value === current, value === current),
  );
  const select = element("select", { id, ariaLabel: label, title: label }, ...options);
  select.onchange = () => onChoice(select.value);
  return select;
}

/** @param {Mention} mention */
function mentionSummary({ text, label, code, description, score, review, section = "", attributes = {} }) {
  const labelList =
    vocabulary.labels.length > 1 && dropDown("label", phrases.label, vocabulary.labels, label, setLabel);
  const attributeLists = Object.entries(vocabulary.attributes).map(([name, values], index) =>
    dropDown(`attribute-${index}`, translated(name), values, String(attributes[name] ?? ""), (value) =>
      setAttribute(name, value),
    ),
  );
  const meaning = joinWithDots(codeLabel(code, description), explainCode(code), phrases.sections[section]);
  return [
    div("bar", oneLine("code", text), review && badge(review), span("grow"), labelList, ...attributeLists),
    div(
      "bar",
      span("code", code ?? phrases.withoutCode),
      oneLine("grow", meaning),
      span("percent", formatPercent(score)),
    ),
  ];
}

/**
 * @param {Mention} mention
 * @param {string} flag
 */
function flagBox(mention, flag) {
  const box = element("input", { type: "checkbox", id: `flag-${flag}`, checked: mention.attributes?.[flag] === true });
  box.onchange = () => setAttribute(flag, box.checked);
  return element("label", {}, box, phrases.badges[flag]);
}

/**
 * @param {ScoredCode} runnerUp
 * @param {number} index
 */
function runnerUpRow(runnerUp, index) {
  const key = element("kbd", {}, `${index + 1}`);
  return buttonRow({ id: `runner-up-${index}`, onclick: () => takeRunnerUp(index) }, key, ...codeCells(runnerUp));
}

function drawMentionPanel() {
  const mention = currentMention();
  for (const id of ["accept", "reject", "recode"]) buttonById(id).disabled = !mention;
  drawSelectionButtons();
  fillAroundFocus("summary", ...(mention ? mentionSummary(mention) : [span("quiet", phrases.addHint)]));
  fill("attributes", ...(mention ? vocabulary.flags.map((flag) => flagBox(mention, flag)) : []));
  fill("alternatives", ...(mention?.alternatives ?? []).slice(0, 3).map(runnerUpRow));
}

/**
 * Draw the list of mentions, and the suggested codes, each of which leads to a mention that has it as a runner-up.
 * @param {NoteRecord} record
 */
export function drawMentionList(record) {
  const mentions = allMentions(record);
  const mentionRows = mentions.map((mention, index) => {
    const cells = [oneLine("grow", mention.text), ...flagsOf(mention).map(badge), span("code", mention.code)];
    return buttonRow({ id: `mention-${index}`, onclick: () => selectMention(index) }, ...cells);
  });
  fill("mentions", ...mentionRows, !mentions.length && element("li", { className: "quiet" }, phrases.noMentions));
  const suggestions = record.codes.filter(({ suggested }) => suggested);
  const suggestionRows = suggestions.map((suggestion) => {
    const source = mentions.findIndex(({ alternatives }) => alternatives?.some(({ code }) => code === suggestion.code));
    return buttonRow({ onclick: () => selectMention(source), disabled: source < 0 }, ...codeCells(suggestion));
  });
  fill("suggested", ...suggestionRows);
  byId("suggestions").hidden = !suggestions.length;
}

export function drawCurrentMention() {
  pointAt(null);
  markPieces("current", ({ mentionIndexes }) => mentionIndexes.includes(session.mention));
  const buttons = byId("mentions").querySelectorAll("button");
  buttons.forEach((button, index) => (button.ariaCurrent = String(index === session.mention)));
  keepingFocus(drawMentionPanel);
}

/**
 * Make a mention the current one. The tumour's keys go with it, to the tumour that rests on it.
 * @param {number} index
 */
export function setCurrentMention(index) {
  if (index === session.mention) return;
  session.mention = index;
  const mention = currentMention();
  if (!registry || !mention) return;
  const tumourIndex = (currentRecord().tumours ?? []).findIndex((tumour) => restsOn(tumour, mention));
  if (tumourIndex >= 0) selectTumour(tumourIndex);
}

/** @param {number} index */
export function selectMention(index) {
  inTurn(() => {
    setCurrentMention(index);
    drawCurrentMention();
  });
}

/** @param {1 | -1} step */
export function stepMention(step) {
  takeSelection();
  inTurn(() => {
    const total = allMentions(currentRecord()).length;
    setCurrentMention(total ? (session.mention + step + total) % total : -1);
    drawCurrentMention();
  });
}

/** @typedef {(mention: Mention, draft: NoteRecord) => void} MentionEdit */

/**
 * Make a decision on the current mention.
 * @param {string} action
 * @param {MentionEdit} edit
 * @param {boolean} advances Go on to the next undecided mention.
 */
function decideOnMention(action, edit, advances) {
  if (advances) takeSelection();
  return decide(action, (draft) => {
    const mention = draft.mentions[session.mention];
    edit(mention, draft);
    if (!advances) return mention;
    const fromHereRound = [...draft.mentions.slice(session.mention), ...draft.mentions];
    return fromHereRound.find(({ review }) => !review) ?? mention;
  });
}

/**
 * Make a decision on the mention that is current when this input's turn comes.
 * @param {string} action
 * @param {MentionEdit} edit
 */
function editMention(action, edit, { advances = false } = {}) {
  inTurn(() => currentMention() && decideOnMention(action, edit, advances));
}

/**
 * Give the current mention another code, which its tumour follows.
 * @param {string | null} code
 */
async function setCode(code) {
  const versions = currentRecord().tumours?.some(isEdited) ? await store.history(currentNote()) : [];
  const earlierTumours = versions.flatMap(({ record }) => record.tumours ?? []);
  await decideOnMention("recode", (mention, draft) => recodeMention(draft, mention, code, earlierTumours), true);
}

export const accept = () => editMention("accept", (mention) => markMention(mention, "accepted"), { advances: true });
export const reject = () => editMention("reject", (mention) => markMention(mention, "rejected"), { advances: true });

/** @param {string} label */
function setLabel(label) {
  editMention("label", (mention) => {
    mention.label = label;
    markMention(mention, "corrected");
  });
}

/**
 * Set an attribute of the current mention. With no value, toggle a flag.
 * @param {string} name
 * @param {string | boolean} [value]
 */
export function setAttribute(name, value) {
  editMention("flag", (mention) => setMentionAttribute(mention, name, value ?? !mention.attributes?.[name]));
}

/** @param {number} index */
export function takeRunnerUp(index) {
  inTurn(() => {
    const runnerUp = currentMention()?.alternatives?.[index];
    return runnerUp && setCode(runnerUp.code);
  });
}

export async function recode() {
  const current = currentMention();
  if (!current) return;
  const { text } = current;
  const code = await pickCode(mentionCodes, say("codeOf", { text }), { query: text, allowsNoCode: true });
  if (code !== undefined) inTurn(() => setCode(code));
}

/**
 * Return whether a span is already a mention's.
 * @param {Span} place
 * @param {Mention} [except]
 */
function isTaken(place, except) {
  return currentRecord().mentions.some((mention) => mention !== except && isSameSpan(mention, place));
}

export function moveToSelection() {
  const place = takeSelection();
  if (!place) return notify(phrases.moveHint);
  if (isTaken(place, currentMention())) return notify(phrases.alreadyAMention);
  editMention("move", (mention, draft) => moveMention(draft, mention, place));
}

/** Return the label that is commonest among the listed notes. */
function commonestLabel() {
  const used = listedNotes().flatMap(({ record }) => record.mentions.map(({ label }) => label));
  /** @param {string} label */
  const uses = (label) => used.filter((other) => other === label).length;
  return [...vocabulary.labels].sort((a, b) => uses(b) - uses(a))[0] ?? "MENTION";
}

export async function addSelection() {
  const place = takeSelection();
  if (!place) return notify(phrases.addHint);
  if (isTaken(place)) return notify(phrases.alreadyAMention);
  const title = say("codeOf", { text: excerpt(currentRecord().text, place.start, place.end) });
  const code = await pickCode(mentionCodes, title, { query: queryAt(place), allowsNoCode: true });
  if (code === undefined) return;
  const label = commonestLabel();
  inTurn(() => decide("add", (draft) => addMention(draft, place, code, label)));
}

export function setUpMentions() {
  byId("accept").onclick = accept;
  byId("reject").onclick = reject;
  byId("recode").onclick = recode;
  byId("move").onclick = moveToSelection;
  byId("add").onclick = addSelection;
}
