// Helpers for the browser's own interfaces. Text only ever enters the page as text nodes.

/** @typedef {Node | string | false | null | undefined} Child Content for an element. Falsy values are left out. */

/**
 * Return a value that cannot be missing at this point, and throw if it is.
 * @template Value
 * @param {Value | null | undefined} value
 */
export function required(value) {
  if (value == null) throw new Error("a required value is missing");
  return value;
}

/** @param {string} id */
export function byId(id) {
  const node = document.getElementById(id);
  if (!node) throw new Error(`the page has no #${id}`);
  return node;
}

/** @param {string} id */
export const inputById = (id) => /** @type {HTMLInputElement} */ (byId(id));
/** @param {string} id */
export const buttonById = (id) => /** @type {HTMLButtonElement} */ (byId(id));
/** @param {string} id */
export const selectById = (id) => /** @type {HTMLSelectElement} */ (byId(id));
/** @param {string} id */
export const dialogById = (id) => /** @type {HTMLDialogElement} */ (byId(id));
/** @param {Event} event */
export const targetOf = (event) => /** @type {HTMLElement} */ (event.target);
export const focused = () => /** @type {HTMLElement} */ (document.activeElement);

/** @param {Child[]} children */
const withoutBlanks = (children) => /** @type {(Node | string)[]} */ (children.filter(Boolean));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {...Child} children
 */
export function element(tag, properties, ...children) {
  const node = document.createElement(tag);
  Object.assign(node, properties);
  node.append(...withoutBlanks(children));
  return node;
}

/** @type {(className: string, ...children: Child[]) => HTMLElement} */
export const span = (className, ...children) => element("span", { className }, ...children);
/** @type {(className: string, ...children: Child[]) => HTMLElement} */
export const div = (className, ...children) => element("div", { className }, ...children);
/** @type {(className: string, ...children: Child[]) => HTMLElement} */
export const paragraph = (className, ...children) => element("p", { className }, ...children);
/** @type {(className: string, ...children: Child[]) => HTMLElement} */
export const cell = (className, ...children) => element("td", { className }, ...children);

/**
 * Return text that is cut to one line, with the whole as its tooltip.
 * @param {string} className
 * @param {string} text
 */
export const oneLine = (className, text) => element("span", { className: `line ${className}`, title: text }, text);

/**
 * Return a list item that is one button.
 * @param {Partial<HTMLButtonElement>} properties
 * @param {...Child} children
 */
export const buttonRow = (properties, ...children) => element("li", {}, element("button", properties, ...children));

/**
 * Replace an element's content.
 * @param {string} id
 * @param {...Child} children
 */
export function fill(id, ...children) {
  byId(id).replaceChildren(...withoutBlanks(children));
}

/**
 * Replace an element's content, but leave the focused field in place if it would be drawn the same. It thus keeps what
 * is being typed, or its open list. A field's stored value must be in its attributes, such as `defaultValue`.
 * @param {string} id
 * @param {...Child} children
 */
export function fillAroundFocus(id, ...children) {
  const container = byId(id);
  const drawn = div("", ...children);
  let kept = focused();
  let twin = [...drawn.querySelectorAll("input:not([type=checkbox]), select")].find((field) => field.isEqualNode(kept));
  if (!twin) return container.replaceChildren(...drawn.childNodes);
  while (kept !== container) {
    while (kept.previousSibling) kept.previousSibling.remove();
    while (kept.nextSibling) kept.nextSibling.remove();
    /** @type {Element} */
    const parent = required(twin.parentElement);
    const siblings = [...parent.children];
    const place = siblings.indexOf(twin);
    kept.before(...siblings.slice(0, place));
    kept.after(...siblings.slice(place + 1));
    kept = required(kept.parentElement);
    twin = parent;
  }
}

/** @type {Promise<unknown>} */
let release = Promise.resolve();

/** Wait until the mouse is not held down. Drawing before then would replace what is being clicked or selected. */
export const pointerReleased = () => release;

addEventListener("pointerdown", (event) => {
  // A menu or a drop-down list keeps the release to itself.
  if (event.button !== 0 || targetOf(event).closest("select, :disabled")) return;
  release = new Promise((resolve) => {
    // The click follows the release, and comes before the timer.
    for (const type of ["pointerup", "pointercancel", "contextmenu", "keydown"])
      addEventListener(type, () => setTimeout(resolve), { once: true });
  });
});

/**
 * Scroll a pane until a node in it can be seen. `scrollIntoView` would also scroll the notebook around the page.
 * @param {Element | Range | null | undefined} node
 * @param {Element} pane
 */
export function reveal(node, pane) {
  if (!node) return;
  const inner = node.getBoundingClientRect();
  const outer = pane.getBoundingClientRect();
  if (inner.top < outer.top || inner.bottom > outer.bottom) {
    pane.scrollTop += inner.top - outer.top - pane.clientHeight / 3;
  }
}

/**
 * Draw, and then focus the control that has replaced the focused one.
 * @param {() => void} draw
 */
export function keepingFocus(draw) {
  const { id } = focused();
  draw();
  if (id && focused().id !== id) document.getElementById(id)?.focus({ preventScroll: true });
}

/** @param {string} id */
export function focusAndSelect(id) {
  inputById(id).focus();
  inputById(id).select();
}

/**
 * Show a dialog, and return the value of the button that closed it, or "" for Escape.
 * @param {string} id
 * @returns {Promise<string>}
 */
export function showDialog(id) {
  const dialog = dialogById(id);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      if (!dialog.open) resolve(dialog.returnValue);
    };
  });
}

/**
 * Close a dialog, and make `showDialog` return the value at once.
 * @param {string} id
 * @param {string} value
 */
export function answerDialog(id, value) {
  const dialog = dialogById(id);
  dialog.close(value);
  // The browser's own event comes a frame later, by when the coder's next key may have been taken.
  dialog.onclose?.(new Event("close"));
}

/**
 * @param {Blob} blob
 * @param {string} name
 */
export function saveFile(blob, name) {
  element("a", { href: URL.createObjectURL(blob), download: name }).click();
}

/**
 * Return the browser's storage, or null: a notebook's frame has none, and a browser may be set to refuse it.
 * @param {"localStorage" | "sessionStorage"} name
 */
export function browserStorage(name) {
  try {
    return window[name];
  } catch {
    return null;
  }
}
