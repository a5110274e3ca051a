// The service's form: a pasted note joins the review, once.
const REFUSALS = { 401: "wrongToken", 403: "notLocal", 413: "tooLong", 503: "serverBusy" };

async function codePasted(text) {
  const token = byId("token").value.trim();
  const request = { method: "POST", headers: { "Content-Type": "application/json", ...bearer(token) } };
  const response = await fetch("annotate", { ...request, body: JSON.stringify({ text, id: String(held.length + 1) }) }).catch(() => null);
  const record = response?.ok && (await response.json().catch(() => null));
  if (record) return hold(record);
  if (response?.status === 401) (byId("token").hidden = false), focusOn("token");
  const cause = response?.status === 401 && !token ? "needsToken" : (REFUSALS[response?.status] ?? (response ? "failed" : "unreachable"));
  byId("failure").textContent = phrases[cause];
}

byId("paste").onsubmit = async (event) => {
  event.preventDefault();
  if (byId("send").disabled) return;
  const text = byId("text").value;
  const setBusy = (isBusy) => {
    byId("text").readOnly = byId("send").disabled = isBusy;
    byId("send").textContent = isBusy ? phrases.sending : phrases.send;
  };
  byId("failure").textContent = "";
  setBusy(true);
  const item = held.find(({ original }) => original.text === text) ?? (await codePasted(text));
  setBusy(false);
  if (!item) return;
  byId("text").value = "";
  document.activeElement.blur();
  openNote(item.key);
};
