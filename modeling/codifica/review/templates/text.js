// The note's text with its marks, and the words that the coder selects in it, by mouse or by keyboard.
import { vocabulary } from "./data.js";
import { buttonById, byId, element, fill, focused, required, reveal, targetOf } from "./dom.js";
import { allMentions, isRejected } from "./edits.js";
import { selectMention } from "./mentions.js";
import { currentMention, currentRecord, session } from "./session.js";
import { charactersOf, excerpt, offsetsOf } from "./strings.js";
/** @import { Mention, NoteRecord, Span } from "./types.js" */

/** @typedef {Span & { mentionIndexes: number[], node: HTMLElement }} Piece Text with the same marks throughout. */

/** @type {Piece[]} */
let pieces = [];
/** @type {Span | null} */
let keptSelection = null;

const browserSelection = () => required(getSelection());

/**
 * Return a mention's flags, doubt and decision, which name its badges and its CSS classes.
 * @param {Mention} mention
 */
export function flagsOf(mention) {
  const flags = vocabulary.flags.filter((flag) => mention.attributes?.[flag] === true);
  if (mention.needs_review) flags.push("needs_review");
  if (mention.review) flags.push(mention.review);
  return flags;
}

/**
 * @param {string} text
 * @param {Span} place
 * @param {Mention[]} mentions
 * @param {Span[]} evidence
 * @returns {Piece}
 */
function pieceAt(text, { start, end }, mentions, evidence) {
  /** @param {Mention} mention */
  const covers = (mention) =>
    mention.start <= start && offsetsOf(mention).some(([from, to]) => from <= start && end <= to);
  const mentionIndexes = mentions.flatMap((mention, index) => (covers(mention) ? [index] : []));
  const covering = mentionIndexes.map((index) => mentions[index]);
  const kept = covering.filter((mention) => !isRejected(mention));
  const node = element(covering.length ? "mark" : "span", {}, excerpt(text, start, end));
  if (covering.length) node.className = flagsOf(kept[0] ?? covering[0]).join(" ");
  const codes = kept.filter((mention) => mention.end === end && mention.code).map(({ code }) => code);
  if (codes.length) node.dataset.code = codes.join(" ");
  if (evidence.some((place) => place.start <= start && end <= place.end)) node.classList.add("evidence");
  node.onclick = () => {
    if (!covering.length || !browserSelection().isCollapsed) return;
    // A further click goes to the next of the mentions that overlap here.
    selectMention(mentionIndexes[(mentionIndexes.indexOf(session.mention) + 1) % mentionIndexes.length]);
  };
  return { start, end, mentionIndexes, node };
}

/** @param {NoteRecord} record */
export function drawText(record) {
  const mentions = allMentions(record);
  const evidence = (record.tumours ?? []).flatMap((tumour) => tumour.evidence ?? []);
  const offsets = [...mentions.flatMap(offsetsOf).flat(), ...evidence.flatMap(({ start, end }) => [start, end])];
  const edges = [...new Set([0, charactersOf(record.text).length, ...offsets])].sort((a, b) => a - b);
  pieces = edges.slice(1).map((end, index) => pieceAt(record.text, { start: edges[index], end }, mentions, evidence));
  const nodes = document.createDocumentFragment();
  for (const { node } of pieces) nodes.append(node);
  fill("note", nodes);
  keepSelection();
}

/**
 * Give a class to some pieces, and scroll to the first. Redrawing would end a selection that is being made.
 * @param {string} className
 * @param {(piece: Piece) => boolean} isMarked
 */
export function markPieces(className, isMarked) {
  for (const piece of pieces) piece.node.classList.toggle(className, isMarked(piece));
  reveal(pieces.find(isMarked)?.node, byId("note"));
}

/**
 * Highlight a field's evidence in the text, or nothing for null.
 * @param {Span | null} place
 */
export function pointAt(place) {
  markPieces("pointed", ({ start, end }) => place !== null && place.start <= start && end <= place.end);
}

/** Return whether two neighbouring characters belong to one word or to one number. */
function areOneWord(left = "", right = "") {
  const inWord = /[\p{L}\p{N}\p{M}]/u;
  return inWord.test(left) && inWord.test(right) && /\p{N}/u.test(left) === /\p{N}/u.test(right);
}

/**
 * Return the offset in the note of a point in the page, or undefined if the point is outside the note.
 * @param {Node} node
 * @param {number} offsetInNode
 */
function offsetInNote(node, offsetInNode) {
  if (!byId("note").contains(node)) return undefined;
  const before = new Range();
  before.setStart(byId("note"), 0);
  before.setEnd(node, offsetInNode);
  return Array.from(before.toString()).length;
}

/** Return what is selected in the note, widened to whole words: the models know no smaller unit. */
function selectedWords() {
  const selection = browserSelection();
  if (!session.note || !selection.rangeCount || selection.isCollapsed) return null;
  const range = selection.getRangeAt(0);
  if (!range.intersectsNode(byId("note"))) return null;
  const characters = charactersOf(session.note.record.text);
  let start = offsetInNote(range.startContainer, range.startOffset) ?? 0;
  let end = offsetInNote(range.endContainer, range.endOffset) ?? characters.length;
  while (start < end && /\s/.test(characters[start])) start++;
  while (start < end && /\s/.test(characters[end - 1])) end--;
  if (start === end) return null;
  while (areOneWord(characters[start - 1], characters[start])) start--;
  while (areOneWord(characters[end - 1], characters[end])) end++;
  return { start, end };
}

/** Remember the selection. It is kept while the coder is in a field or a dialog, so that it can be their evidence. */
function keepSelection() {
  const selected = selectedWords();
  if (!selected && keptSelection && focused().closest("dialog, #tumours")) return;
  keptSelection = selected;
  drawSelectionButtons();
}

export function drawSelectionButtons() {
  for (const button of document.querySelectorAll("#add, .pin")) button.toggleAttribute("disabled", !keptSelection);
  buttonById("move").disabled = !keptSelection || session.mention < 0;
}

/** Clear the selection, and return the words that it had. */
export function takeSelection() {
  const place = selectedWords() ?? keptSelection;
  // An empty selection may be where a drag has just begun.
  if (!browserSelection().isCollapsed) browserSelection().removeAllRanges();
  keptSelection = null;
  drawSelectionButtons();
  return place;
}

/**
 * Return the open note's words at a place, cut to the length that a search for their code can use.
 * @param {Span} place
 */
export const queryAt = ({ start, end }) => excerpt(currentRecord().text, start, end).slice(0, 200);

/**
 * @param {string[]} characters
 * @param {number} start
 */
function wordAfter(characters, start) {
  while (/\s/.test(characters[start] ?? "")) start++;
  let end = start + 1;
  while (areOneWord(characters[end - 1], characters[end])) end++;
  return start < characters.length ? { start, end } : null;
}

/**
 * @param {string[]} characters
 * @param {number} end
 */
function wordBefore(characters, end) {
  while (/\s/.test(characters[end - 1] ?? "")) end--;
  let start = end - 1;
  while (areOneWord(characters[start - 1], characters[start])) start--;
  return end > 0 ? { start, end } : null;
}

/** Return the selected words or the current mention, or else the start of the text. */
const cursor = () => selectedWords() ?? currentMention() ?? { start: 0, end: 0 };

/** @param {Span} place */
function selectWords({ start, end }) {
  const first = required(pieces.find((piece) => piece.end > start));
  const last = required(pieces.find((piece) => piece.end >= end));
  /** @type {(piece: Piece, offset: number) => [Node, number]} */
  const pointIn = (piece, offset) => [
    required(piece.node.firstChild),
    excerpt(currentRecord().text, piece.start, offset).length,
  ];
  browserSelection().setBaseAndExtent(...pointIn(first, start), ...pointIn(last, end));
  reveal(browserSelection().getRangeAt(0), byId("note"));
  keepSelection();
}

/**
 * Draw, and then select the same words again.
 * @param {() => void} draw
 */
export function keepingSelection(draw) {
  const selected = selectedWords();
  draw();
  if (selected) selectWords(selected);
}

/**
 * Select the next or the previous word. With nothing selected, the next is the current mention's first.
 * @param {1 | -1} step
 */
export function stepWord(step) {
  const characters = charactersOf(currentRecord().text);
  const { start, end } = cursor();
  const word = step < 0 ? wordBefore(characters, start) : wordAfter(characters, selectedWords() ? end : start);
  if (word) selectWords(word);
}

/**
 * Select one word more or one word less than the selection, or else than the current mention.
 * @param {1 | -1} step
 */
export function stepSelectionEnd(step) {
  const characters = charactersOf(currentRecord().text);
  const { start, end } = cursor();
  const lastWordStart = wordBefore(characters, end)?.start ?? 0;
  const newLastWord = step > 0 ? wordAfter(characters, end) : wordBefore(characters, lastWordStart);
  if (newLastWord && start < newLastWord.end) selectWords({ start, end: newLastWord.end });
}

export function setUpText() {
  document.addEventListener("selectionchange", keepSelection);
  // Pressing a button would otherwise clear the selection that the button is to use.
  addEventListener("mousedown", (event) => {
    if (targetOf(event).closest("[data-uses-selection], .field button")) event.preventDefault();
  });
}
