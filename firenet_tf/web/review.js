/* Sends a reviewer's decisions to `firenet review`. It follows report.js. A card changes only once its decision is stored. */
"use strict";

const eventCards = [...document.querySelectorAll("article[data-key]")];
const undoStack = [];
let requestQueue = Promise.resolve();

function showStatus(text, isError = false) {
  const status = document.getElementById("review-status");
  status.textContent = text;
  status.classList.toggle("error", isError);
}

/** Run `task` after all earlier ones, so that decisions are stored in order, and report its failure. */
function enqueue(task) {
  requestQueue = requestQueue.then(task).catch((error) => showStatus(`Not saved: ${error.message}`, true));
}

async function postJson(path, content) {
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(content) };
  const response = await fetch(path, { ...request, keepalive: true }).catch(() => {
    throw new Error("firenet review is not running");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

async function saveDecision(card, changes) {
  const state = await postJson("/decisions", { key: card.dataset.key, ...changes });
  card.dataset.review = state.review ?? "";
  card.classList.toggle("inactive", !state.is_active);
  card.querySelector(".badges").innerHTML = state.badges_html;
  card.querySelector(".note").textContent = state.note ?? "";
  for (const button of card.querySelectorAll("[data-action=decide]")) button.ariaPressed = button.value === state.review;
  for (const row of document.querySelectorAll(`tr[data-id="${card.dataset.id}"]`)) {
    row.querySelector(".badges").innerHTML = state.badges_html;
  }
  document.getElementById("overview").innerHTML = state.overview_html;
  const marker = mapData.events.find(({ id }) => id === getCardId(card));
  if (marker) {
    marker.is_inactive = !state.is_active;
    flightMap.setEvents(mapData.events);
  }
  const reviewedCount = eventCards.filter((other) => other.dataset.review).length;
  const progress = `Saved event ${card.dataset.id}. ${reviewedCount} of ${eventCards.length} reviewed.`;
  showStatus(state.export_error ? `${progress} ${state.export_error}` : progress, Boolean(state.export_error));
}

/** With `isToggle`, repeating the current verdict clears it. */
function decide(card, verdict, isToggle = false) {
  enqueue(async () => {
    const previous = card.dataset.review || null;
    await saveDecision(card, { review: isToggle && previous === verdict ? null : verdict });
    undoStack.push({ card, previous });
  });
}

function undoDecision() {
  enqueue(async () => {
    if (!undoStack.length) return showStatus("Nothing to undo.");
    const { card, previous } = undoStack.at(-1);
    await saveDecision(card, { review: previous });
    undoStack.pop();
    selectCard(card);
  });
}

function changeZones(path, content, card) {
  enqueue(async () => {
    await postJson(path, content);
    history.replaceState(null, "", card ? `#${card.id}` : "#zones");
    location.reload();
  });
}

function openZoneDialog(card) {
  const dialog = document.getElementById("zone-dialog");
  const { elements } = dialog.querySelector("form");
  elements.radius.value = card.dataset.zoneRadius;
  dialog.returnValue = "";
  dialog.onclose = () => {
    if (dialog.returnValue !== "add") return;
    changeZones("/zones", { key: card.dataset.key, name: elements.zone.value, radius_m: elements.radius.valueAsNumber }, card);
  };
  dialog.showModal();
}

function isInView(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

function moveSelection(step) {
  const index = eventCards.indexOf(document.querySelector("article.selected"));
  selectCard(eventCards[index < 0 ? 0 : index + step]);
}

document.addEventListener("click", ({ target }) => {
  const card = target.closest("article");
  const button = target.closest("button");
  const action = button?.dataset.action;
  if (action === "decide") decide(card, button.value, true);
  if (action === "undo") undoDecision();
  if (action === "add-zone") openZoneDialog(card);
  if (action === "remove-zone") changeZones("/zones/remove", { id: button.value });
  if (action === "cancel") button.closest("dialog").close();
});

document.addEventListener("change", ({ target }) => {
  if (target.name === "note") enqueue(() => saveDecision(target.closest("article"), { note: target.value.trim() || null }));
});

document.addEventListener("keydown", (event) => {
  if (event.target.name === "note" && ["Enter", "Escape"].includes(event.key)) event.target.blur();
  const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
  if (hasModifier || event.target.matches("input") || document.querySelector("dialog[open]")) return;
  const key = event.key.toLowerCase();
  const card = document.querySelector("article.selected[data-key]");
  const verdict = { c: "confirmed", d: "dismissed" }[key];
  if (key === "j" || key === "k") moveSelection(key === "j" ? 1 : -1);
  // A held key must not dismiss events that nobody has seen.
  if (event.repeat) return;
  if (key === "u") undoDecision();
  if (verdict && card && !isInView(card.querySelector(".pictures"))) {
    selectCard(card);
    showStatus(`Event ${card.dataset.id} is selected. Press the key again to decide on it.`);
  } else if (verdict && card) {
    decide(card, verdict);
    moveSelection(1);
  }
  if (key === "n" && card) {
    event.preventDefault();
    card.querySelector("[name=note]").focus();
  }
});

if (!document.querySelector("article.selected")) {
  selectCard(eventCards.find((card) => !card.dataset.review), { shouldScroll: false });
}
