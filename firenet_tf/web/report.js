/* The report's map, selection, units, clipboard, picture viewer and printing. The page is complete without it. */
"use strict";

const mapData = JSON.parse(document.getElementById("map-data").textContent);
const mapElement = document.getElementById("map");
const flightMap = mapElement && new FlightMap(mapElement, (id) => selectCard(getCard(id)));

function getCard(id) {
  return document.getElementById(`event-${id}`);
}

function getCardId(card) {
  return Number(card.dataset.id) || card.dataset.id;
}

function selectCard(card, { shouldScroll = true, shouldZoom = false } = {}) {
  if (!card) return;
  document.querySelector("article.selected")?.classList.remove("selected");
  card.classList.add("selected");
  card.closest("details")?.setAttribute("open", "");
  flightMap?.selectEvent(getCardId(card), shouldZoom);
  if (shouldScroll) card.scrollIntoView({ block: "start" });
}

function selectLinkedCard() {
  if (location.hash.startsWith("#event-")) selectCard(document.getElementById(location.hash.slice(1)));
}

function drawMap() {
  if (mapData.paths.length) flightMap.setPaths(mapData.paths);
  flightMap.setEvents(mapData.events);
  for (const [name, features] of Object.entries(mapData.features)) flightMap.setFeatures(name, features);
  if (mapData.background) flightMap.setBackground(mapData.background.title, mapData.background.tiles);
  flightMap.fitAll();
  for (const { title, css } of flightMap.getLegend()) {
    const item = document.getElementById("map-legend").appendChild(document.createElement("span"));
    item.appendChild(document.createElement("i")).style.cssText = css;
    item.append(` ${title.toLowerCase()}`);
  }
}

async function copyCoordinates(button) {
  const text = button.previousElementSibling;
  getSelection().selectAllChildren(text);
  try {
    await navigator.clipboard.writeText(text.textContent);
    button.textContent = "Copied";
  } catch {
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

function openPicture(image) {
  const dialog = document.getElementById("viewer");
  dialog.querySelector("img").src = image.src;
  dialog.querySelector("img").alt = dialog.querySelector("p").textContent = image.alt;
  dialog.showModal();
}

/** `kind` is "length" or "temperature". The page holds every quantity in both units, and CSS shows one. */
function setUnit(kind, unit) {
  document.body.dataset[kind] = unit;
  for (const button of document.querySelectorAll(`[data-unit-kind=${kind}]`)) button.ariaPressed = button.value === unit;
}

function setPrinting(isPrinting) {
  flightMap?.resizeKeepingView(() => document.body.classList.toggle("printing", isPrinting));
  if (!isPrinting) return;
  for (const details of document.querySelectorAll("details")) details.open = true;
  for (const image of document.querySelectorAll("img[loading]")) image.loading = "eager";
}

document.addEventListener("click", ({ target }) => {
  const card = target.closest("article");
  const button = target.closest("button");
  const action = button?.dataset.action;
  if (card) selectCard(card, { shouldScroll: false, shouldZoom: action === "locate" });
  if (action === "locate") mapElement.scrollIntoView({ block: "nearest" });
  if (action === "copy") copyCoordinates(button);
  if (action === "enlarge") openPicture(button.querySelector("img"));
  if (action === "print") print();
  if (action === "unit") {
    setUnit(button.dataset.unitKind, button.value);
    localStorage.setItem(`firenet-${button.dataset.unitKind}`, button.value);
  }
  target.closest("#viewer")?.close();
});
addEventListener("hashchange", selectLinkedCard);
addEventListener("beforeprint", () => setPrinting(true));
addEventListener("afterprint", () => setPrinting(false));

document.body.classList.add("scripted");
if (flightMap) drawMap();
selectLinkedCard();
// Last, because a browser may deny storage to a local file.
for (const kind of ["length", "temperature"]) {
  setUnit(kind, localStorage.getItem(`firenet-${kind}`) ?? document.body.dataset[kind]);
}
