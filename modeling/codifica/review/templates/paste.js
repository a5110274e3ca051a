// The served page's form: a pasted note joins the review.
byId("paste").onsubmit = async (event) => {
  event.preventDefault();
  const token = byId("token").value;
  try {
    const response = await fetch("annotate", {
      method: "POST",
      headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) },
      body: JSON.stringify({ text: byId("text").value, id: String(records.length + 1) }),
    });
    if (response.status === 401) byId("token").hidden = false;
    const body = await response.json();
    if (!response.ok) throw new Error(body.detail);
    records.push(body);
    addRecords([body]);
    showRecord(body);
    byId("text").value = byId("failure").textContent = "";
    document.activeElement.blur();
  } catch (error) {
    byId("failure").textContent = `${phrases.failed}: ${error.message}`;
  }
};
