// The keyboard, and the rule that one press or one double click makes one decision.
const pick = (field) => () => pickField(session.tumour, field);
const ANYWHERE = { u: undo, y: redo, d: store.download, f: () => focusOn("search"), "?": byId("help").onclick, n: () => stepNote(1), p: () => stepNote(-1) };
const ON_A_NOTE = {
  a: accept,
  r: reject,
  c: recode,
  m: addSelection,
  e: moveToSelection,
  x: () => vocabulary.flags.includes("negated") && setAttribute("negated"),
  t: toggleDone,
  h: showHistory,
  v: byId("patient")?.onclick,
  ...Object.fromEntries([0, 1, 2].map((index) => [index + 1, () => takeRunnerUp(index)])),
  ...(registry && { s: pick("topography"), o: pick("morphology"), g: pick("grade"), l: pick("laterality"), "+": addTumour }),
};
// These decide nothing, so they may be held down.
const MOVES = {
  j: () => stepMention(1),
  k: () => stepMention(-1),
  arrowdown: () => stepMention(1),
  arrowup: () => stepMention(-1),
  arrowright: ({ shiftKey }) => stepWord(1, shiftKey),
  arrowleft: ({ shiftKey }) => stepWord(-1, shiftKey),
};

// A drop-down list takes the keys of whoever came to it by Tab. After the mouse, they stay the page's.
let cameByTab = false;
addEventListener("pointerdown", () => (cameByTab = false));

addEventListener("keydown", (event) => {
  const { target, repeat } = event;
  const key = event.key?.toLowerCase() ?? "";
  if (document.querySelector("dialog[open]")) return;
  cameByTab ||= key === "tab";
  if (key === "escape" || (key === "enter" && target.matches("#tumours input"))) {
    event.preventDefault();
    target.blur();
    return void (key === "escape" && takeSelection());
  }
  if (target.matches("textarea, input:not([type=checkbox])") || (cameByTab && target.matches("select"))) return;
  const isCommand = event.ctrlKey || event.metaKey;
  const commands = { z: event.shiftKey ? redo : undo, y: redo };
  const action = event.altKey ? null : isCommand ? commands[key] : (ANYWHERE[key] ?? (session.note && (ON_A_NOTE[key] ?? MOVES[key])));
  if (!action) return;
  event.preventDefault();
  if (target.matches("select")) target.blur();
  if (!repeat || key in MOVES) action(event);
});

function swallow(event) {
  event.preventDefault();
  event.stopPropagation();
}

// The key that opened a dialog, or that pressed a button, may still be down.
addEventListener("keydown", (event) => event.repeat && (event.key === "Enter" || (event.target.matches("button") && event.key === " ")) && swallow(event), true);
addEventListener("click", (event) => event.detail > 1 && event.target.closest("button:not([data-repeats]), label, [type=checkbox]") && swallow(event), true);
