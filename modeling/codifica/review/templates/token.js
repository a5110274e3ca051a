// The server's access token. It comes in the link, and the tabs of one address share it through the browser's storage.
// A cookie would not do: the browser would send it to every other port of the machine.
import { browserStorage } from "./dom.js";

const TOKEN_KEY = "codifica:token";
const tokenStorage = browserStorage("localStorage");
let accessToken = takeLinkToken() ?? tokenStorage?.getItem(TOKEN_KEY) ?? "";
shareToken();

export const hasToken = () => Boolean(accessToken);

/** Return the token in the page's address, if any, and take it out of the address bar. */
function takeLinkToken() {
  const token = new URL(location.href).searchParams.get("token");
  if (token) window.history.replaceState(null, "", location.pathname + location.hash);
  return token;
}

function shareToken() {
  try {
    if (accessToken) tokenStorage?.setItem(TOKEN_KEY, accessToken);
  } catch {
    // The storage is full, so another tab will ask for the token.
  }
}

/**
 * Use what the user has entered, if anything: a token, or the whole link that the server printed.
 * @param {string} entered
 */
export function enterToken(entered) {
  accessToken = entered.trim().replace(/^https?:.*\?token=/, "") || accessToken;
}

/**
 * Set the function to call whenever another tab gets a new token, or with null set none.
 * @param {(() => void) | null} listener
 */
export function onSharedToken(listener) {
  window.onstorage = ({ key }) => key === TOKEN_KEY && listener?.();
}

/**
 * Send a request in JSON with this tab's token. If that is refused, try the one that another tab has got since.
 * @param {string} path
 * @param {RequestInit & { headers?: Record<string, string> }} options
 * @returns {Promise<Response>}
 */
export async function fetchWithToken(path, options) {
  const sent = accessToken;
  // A header is bytes, and the server reads a token as UTF-8.
  const bearer = `Bearer ${String.fromCharCode(...new TextEncoder().encode(sent))}`;
  const headers = { ...options.headers, "Content-Type": "application/json", Authorization: bearer };
  const response = await fetch(path, { ...options, headers });
  if (response.ok) shareToken();
  const shared = tokenStorage?.getItem(TOKEN_KEY);
  if (response.status !== 401 || !shared || shared === sent) return response;
  accessToken = shared;
  return fetchWithToken(path, options);
}
