// The note's text with its marks, and the words that the coder selects in it, by mouse or by keyboard.
// `pieces` are the text's nodes, each with its offsets and the mentions over it.
const shown = { pieces: [], selected: null };
const isInWord = (character) => /[\p{L}\p{N}\p{M}]/u.test(character ?? "");

function flagsOf(mention) {
  const set = vocabulary.flags.filter((flag) => mention.attributes?.[flag] === true);
  return [...set, mention.needs_review && "needs_review", mention.review].filter(Boolean);
}

function drawText(record) {
  const mentions = mentionsOf(record);
  const evidence = (record.tumours ?? []).flatMap((tumour) => tumour.evidence ?? []);
  const ends = [...mentions.flatMap(offsetsOf).flat(), ...evidence.flatMap(({ start, end }) => [start, end])];
  const edges = [...new Set([0, charactersOf(record.text).length, ...ends])].sort((a, b) => a - b);
  shown.pieces = edges.slice(1).map((end, index) => {
    const start = edges[index];
    const covers = ([from, to]) => from <= start && end <= to;
    const over = mentions.flatMap((its, number) => (its.start <= start && offsetsOf(its).some(covers) ? [number] : []));
    const live = over.map((number) => mentions[number]).sort((a, b) => isRejected(a) - isRejected(b));
    const node = element(over.length ? "mark" : "span", {}, excerpt(record.text, start, end));
    if (over.length) node.className = flagsOf(live[0]).join(" ");
    const codes = live.filter((its) => its.end === end && its.code && !isRejected(its)).map(({ code }) => code);
    if (codes.length) node.dataset.code = codes.join(" ");
    node.classList.toggle("evidence", evidence.some((its) => covers([its.start, its.end])));
    // A further click goes to the next of the mentions that overlap here.
    node.onclick = () => over.length && getSelection().isCollapsed && selectMention(over[(over.indexOf(session.mention) + 1) % over.length]);
    return { start, end, over, node };
  });
  const nodes = document.createDocumentFragment();
  for (const { node } of shown.pieces) nodes.append(node);
  fill("note", nodes);
  noteSelection();
}

// Without drawing the text again, which would end a selection that is being made.
function markPieces(className, isMarked) {
  const marked = shown.pieces.filter((piece) => piece.node.classList.toggle(className, isMarked(piece)));
  reveal(marked[0]?.node, byId("note"));
}

const pointAt = (place) => markPieces("pointed", ({ start, end }) => Boolean(place) && place.start <= start && end <= place.end);

// What is selected in the note, as whole words: the models know no smaller unit.
function selectedWords() {
  const selection = getSelection();
  const range = session.note && selection.rangeCount && !selection.isCollapsed && selection.getRangeAt(0);
  if (!range || !range.intersectsNode(byId("note"))) return null;
  const characters = charactersOf(session.note.record.text);
  const offset = (node, within, outside) => {
    if (!byId("note").contains(node)) return outside;
    const before = new Range();
    before.setStart(byId("note"), 0);
    before.setEnd(node, within);
    return Array.from(before.toString()).length;
  };
  let [start, end] = [offset(range.startContainer, range.startOffset, 0), offset(range.endContainer, range.endOffset, characters.length)];
  while (start < end && /\s/.test(characters[start])) start++;
  while (start < end && /\s/.test(characters[end - 1])) end--;
  if (start === end) return null;
  while (isOneWord(characters[start - 1], characters[start])) start--;
  while (isOneWord(characters[end - 1], characters[end])) end++;
  return { start, end };
}

const isOneWord = (a, b) => isInWord(a) && isInWord(b) && /\p{N}/u.test(a) === /\p{N}/u.test(b);

// A selection is kept while the coder is in a field or a dialog, so that it can be that field's evidence.
function noteSelection() {
  const found = selectedWords();
  if (!found && shown.selected && document.activeElement.closest("dialog, #tumours")) return;
  shown.selected = found;
  drawSelectionButtons();
}

function drawSelectionButtons() {
  for (const button of document.querySelectorAll("#add, .pin")) button.disabled = !shown.selected;
  byId("move").disabled = !shown.selected || session.mention < 0;
}

function takeSelection() {
  const place = selectedWords() ?? shown.selected;
  getSelection().removeAllRanges();
  shown.selected = null;
  drawSelectionButtons();
  return place;
}

// The arrows go word by word from the current mention. With Shift they move the selection's end.
function stepWord(step, extends_) {
  const characters = charactersOf(session.note.record.text);
  const isBlank = (index) => /[\s\ufeff]/.test(characters[index] ?? "");
  const wordAfter = (start) => {
    while (isBlank(start)) start++;
    let end = start + 1;
    while (isOneWord(characters[end - 1], characters[end])) end++;
    return start < characters.length && { start, end };
  };
  const wordBefore = (end) => {
    while (isBlank(end - 1)) end--;
    let start = end - 1;
    while (isOneWord(characters[start - 1], characters[start])) start--;
    return end > 0 && { start, end };
  };
  const selected = selectedWords();
  const from = selected ?? mentionsOf(session.note.record)[session.mention] ?? { start: 0, end: 0 };
  let to = step < 0 ? wordBefore(from.start) : wordAfter(selected ? from.end : from.start);
  if (extends_) to = { start: from.start, end: (step > 0 ? wordAfter(from.end) : wordBefore(wordBefore(from.end).start ?? 0)).end };
  if (!(to.start < to.end)) return;
  const point = (offset, piece) => [piece.node.firstChild, excerpt(session.note.record.text, piece.start, offset).length];
  const [first, last] = [shown.pieces.find(({ end }) => end > to.start), shown.pieces.find(({ end }) => end >= to.end)];
  getSelection().setBaseAndExtent(...point(to.start, first), ...point(to.end, last));
  reveal(getSelection().getRangeAt(0), byId("note"));
  noteSelection();
}

document.addEventListener("selectionchange", noteSelection);
addEventListener("mousedown", (event) => event.target.closest("[data-uses-selection], .field button") && event.preventDefault());
