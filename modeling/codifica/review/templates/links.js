// The links between the workstation's two pages. A link holds a note's number in the project, which names nobody.

/** Return the key of the note that the page's address asks for, if any. */
export function linkedNote() {
  const digits = location.hash.match(/^#(\d{1,15})$/)?.[1];
  return digits ? Number(digits) : undefined;
}

/**
 * Set the note that a reload comes back to, or none.
 * @param {number} [key]
 */
export function setLinkedNote(key) {
  window.history.replaceState(null, "", linkTo(location.pathname, key));
}

/**
 * Return the address of a page, at a note if one is given.
 * @param {string} page
 * @param {number} [key]
 */
export const linkTo = (page, key) => (key === undefined ? page : `${page}#${key}`);
