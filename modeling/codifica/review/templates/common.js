// The page's data, and what every part uses. Text only ever enters the page as text nodes.
const { records, certainties, phrases, vocabulary, projectId } = JSON.parse(document.getElementById("data").textContent);
const { scheme, registry } = vocabulary;
const byId = (id) => document.getElementById(id);

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

const span = (className, ...children) => element("span", { className }, ...children);
const line = (className, text) => element("span", { className: `line ${className}`, title: text }, text);
const row = (properties, ...children) => element("li", {}, element("button", properties, ...children));
const cell = (className, ...children) => element("td", { className }, ...children);
const badge = (name) => span(`flag ${name}`, phrases.badges[name] ?? name);
const fill = (id, ...children) => byId(id).replaceChildren(...children.filter(Boolean));
const joined = (...parts) => parts.filter(Boolean).join(" · ");
const say = (name, values) => phrases[name].replace(/\{(\w+)\}/g, (_, key) => values[key]);
const percent = (score) => (score == null ? "" : score < 0.005 ? "<1%" : score > 0.995 ? ">99%" : `${Math.round(100 * score)}%`);
const count = (number) => number.toLocaleString(document.documentElement.lang);
const timeOf = (iso) => new Date(iso).toLocaleString(document.documentElement.lang, { dateStyle: "short", timeStyle: "short" });
const dayOf = (iso) => (iso ? iso.split("-").reverse().join("/") : phrases.noDate);
const fold = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
const wordsOf = (text) => fold(text).match(/\p{L}+|\p{N}+/gu) ?? [];

// Offsets count code points, which a JavaScript string does not.
const lastSplit = { text: null, characters: [] };
function charactersOf(text) {
  if (lastSplit.text !== text) Object.assign(lastSplit, { text, characters: Array.from(text) });
  return lastSplit.characters;
}
const excerpt = (text, start, end) => charactersOf(text).slice(Math.max(start, 0), end).join("");
const offsetsOf = (mention) => (mention.fragments?.length ? mention.fragments : [[mention.start, mention.end]]);

// Not scrollIntoView, which would also scroll the notebook around the page.
function reveal(node, pane) {
  if (!node) return;
  const [inner, outer] = [node.getBoundingClientRect(), pane.getBoundingClientRect()];
  if (inner.top < outer.top || inner.bottom > outer.bottom) pane.scrollTop += inner.top - outer.top - pane.clientHeight / 3;
}

// Gives the value of the button that closed it, or "" for Escape.
function ask(id) {
  const dialog = byId(id);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => dialog.open || resolve(dialog.returnValue)));
}

// The browser's own event comes a frame later, by when the coder's next key may have been taken.
function answer(id, value) {
  byId(id).close(value);
  byId(id).onclose();
}

function saveFile(blob, name) {
  element("a", { href: URL.createObjectURL(blob), download: name }).click();
}

// A notebook's frame has no storage, and a browser may be set to refuse it.
function browserStorage(name) {
  try {
    return window[name];
  } catch {
    return null;
  }
}

// A header is bytes, and the server reads a token as UTF-8.
const bearer = (token) => token && { Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}` };

function keepingFocus(draw) {
  const { id } = document.activeElement;
  draw();
  if (id && document.activeElement.id !== id) byId(id)?.focus({ preventScroll: true });
}

function focusOn(id) {
  byId(id).focus();
  byId(id).select();
}
