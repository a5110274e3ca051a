// The rule that one press or one double click makes one decision.
import { targetOf } from "./dom.js";

/** @param {Event} event */
export function swallow(event) {
  event.preventDefault();
  event.stopPropagation();
}

/**
 * Ignore a key that is still down after it opened a dialog or pressed a button.
 * @param {KeyboardEvent} event
 */
function ignoreHeldKey(event) {
  const presses = event.key === "Enter" || (event.key === " " && targetOf(event).matches("button"));
  if (event.repeat && presses) swallow(event);
}

/** @param {MouseEvent} event */
function ignoreSecondClick(event) {
  if (event.detail > 1 && targetOf(event).closest("button:not([data-repeats]), label, [type=checkbox]")) swallow(event);
}

export function setUpGestures() {
  addEventListener("keydown", ignoreHeldKey, { capture: true });
  addEventListener("click", ignoreSecondClick, { capture: true });
}
