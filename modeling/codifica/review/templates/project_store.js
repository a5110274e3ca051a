// The workstation's store. A decision counts once the server has it on disk.
const POLL_MILLISECONDS = 3000;
const tab = Math.random().toString(36).slice(2);
const tabStorage = browserStorage("sessionStorage");
const visit = () => ({ tab, coder: session.coder });
let token = tabStorage?.getItem("codifica:token") ?? "";
let isSaving = false;

// Gives null where the server cannot be reached.
function send(method, path, body, more = {}) {
  const headers = { "Content-Type": "application/json", "Codifica-Project": projectId, ...bearer(token) };
  return fetch(path, { method, headers, body: body && JSON.stringify(body), ...more }).catch(() => null);
}

// Asks until the server answers. Meanwhile no input is taken, so nothing is decided unseen.
async function call(method, path, body) {
  for (;;) {
    const response = await send(method, path, body);
    const content = response?.ok || response?.status === 409 ? await response.blob().catch(() => null) : undefined;
    const obstacle = !response || content === null ? "offline" : { 408: "offline", 412: "otherProject", 502: "offline", 503: "offline", 504: "offline", 507: "cannotWrite" }[response.status];
    if (response?.status === 401) {
      await askToken();
    } else if (obstacle) {
      session.isStalled = true;
      notify(joined(phrases[obstacle], isSaving && phrases.decisionWaits), true);
      byId("saving").textContent = isSaving ? phrases.unsaved : "";
      await new Promise((resolve) => setTimeout(resolve, 1000));
    } else {
      if (session.isStalled) notify("");
      session.isStalled = false;
      if (response.status === 409) throw new Conflict(JSON.parse(await content.text()));
      // The note was taken out of the project.
      if (response.status === 404) tabStorage?.removeItem(`codifica:${projectId}`), location.reload();
      if (!response.ok) throw new Error(`the server answered ${response.status}`);
      return content;
    }
  }
}

const callForJson = async (...request) => JSON.parse(await (await call(...request)).text());

async function askToken() {
  byId("asks-token").hidden = false;
  byId("wrong-token").textContent = token ? phrases.wrongToken : "";
  byId("key").value = "";
  const answered = askName();
  if (byId("name").value) byId("key").focus();
  await answered;
  token = byId("key").value.trim();
  tabStorage?.setItem("codifica:token", token);
  byId("asks-token").hidden = true;
  byId("wrong-token").textContent = "";
}

const store = {
  async start() {
    setCoder(tabStorage?.getItem("codifica:coder"));
    await store.list({ states: [], limit: 0 });
    while (!session.coder) await askName();
    setInterval(() => session.isStalled || catchUp(), POLL_MILLISECONDS);
    addEventListener("pagehide", () => send("POST", "leave", visit(), { keepalive: true }));
  },
  lastOpened: () => tabStorage?.getItem(`codifica:${projectId}`),
  open(key) {
    tabStorage?.setItem(`codifica:${projectId}`, key);
    return callForJson("POST", `notes/${key}`, visit());
  },
  async peek(key) {
    const response = await send("POST", `notes/${key}`, visit());
    if (!session.waiting) byId("saving").textContent = response?.ok ? store.status() : phrases.disconnected;
    return response?.ok ? response.json().catch(() => null) : null;
  },
  list: (query) => callForJson("POST", "notes", { ...query, tab }),
  async save({ key, revision }, record, action) {
    isSaving = true;
    byId("saving").textContent = phrases.saving;
    try {
      return await callForJson("PUT", `notes/${key}`, { revision, record: { ...record, text: "", columns: {} }, action, coder: session.coder });
    } finally {
      isSaving = false;
    }
  },
  history: ({ key }) => callForJson("GET", `notes/${key}/history`),
  patient: ({ key }) => callForJson("GET", `notes/${key}/patient`),
  isUnsaved: () => isSaving,
  status: () => phrases.saved,
  async download() {
    const format = await ask("export-view");
    if (!format) return;
    inTurn(async () => {
      byId("saving").textContent = phrases.exporting;
      saveFile(await call("POST", "export", { format, done_only: byId("done-only").checked }), `reviewed.${format}`);
      byId("saving").textContent = store.status();
    });
  },
};
