// The Sightings tab: one record per event, stored in IndexedDB.
import { connectStore } from "./database.js";
import { createListItem, createElement, downloadJson, getElement, showMessage } from "./dom.js";
import { formatLabels } from "./feed.js";
import { formatPosition } from "./position.js";

// Installed apps hold data under these names, and under the field names in `saveSighting`.
const runTransaction = connectStore("firenet", "sightings", { autoIncrement: true });
const MAX_LISTED_SIGHTINGS = 200;
const SNAPSHOT_JPEG_QUALITY = 0.8;

/** The sightings that storage refused, by keys that the database does not use. */
const unsavedSightings = new Map();
/** The `[key, sighting]` of each single deletion since the page loaded, latest last. */
const deletedEntries = [];

/** Resolves to the `[key, sighting]` of every sighting, oldest first. */
async function readEntries() {
  let keysRequest;
  const storedSightings = await runTransaction("readonly", (store) => {
    keysRequest = store.getAllKeys();
    return store.getAll();
  }).catch(() => {
    showMessage("The saved sightings cannot be read. This browser may block storage.");
    return [];
  });
  return [...storedSightings.map((sighting, index) => [keysRequest.result[index], sighting]), ...unsavedSightings];
}

/** Stores `sighting` under `key`, or under a new key if that is undefined. Resolves to the key. */
async function writeSighting(sighting, key) {
  try {
    unsavedSightings.delete(key);
    if (typeof key === "symbol") key = undefined;
    key = await runTransaction("readwrite", (store) => store.put(sighting, key));
    navigator.storage?.persist?.();
  } catch {
    key = Symbol();
    unsavedSightings.set(key, sighting);
    showMessage(
      "Storage is full or blocked, so this sighting will be lost if the page closes. Export the list, then delete it.",
    );
  }
  if (!getElement("sightings").hidden) await renderSightings();
  return key;
}

/**
 * Stores a sighting of the classes `labels`, most severe first, with the canvas `snapshot`. Resolves to its key, which
 * a later call passes as `key` to replace it.
 *
 * `origin` is `{ source, time, phone }` for the camera, and `{ source, time, photo_position }` for a file, with `time_s`
 * for a video. Sightings from before FireNet 0.6 have no `labels`, and always have `phone`.
 */
export function saveSighting(labels, score, origin, snapshot, key) {
  const picture = snapshot.toDataURL("image/jpeg", SNAPSHOT_JPEG_QUALITY);
  return writeSighting({ label: labels[0], labels, score: Number(score.toFixed(3)), ...origin, picture }, key);
}

async function deleteSighting(key, sighting) {
  try {
    if (!unsavedSightings.delete(key)) await runTransaction("readwrite", (store) => store.delete(key));
    deletedEntries.push([key, sighting]);
  } catch {
    showMessage("The sighting could not be deleted.");
  }
  await renderSightings();
}

/** Restores the sighting that was deleted last. */
export async function undoDeletion() {
  if (!deletedEntries.length) return;
  const [key, sighting] = deletedEntries.pop();
  await writeSighting(sighting, key);
}

/** Lists the sightings, newest first. */
export async function renderSightings() {
  const sightings = (await readEntries()).reverse();
  getElement("undo").hidden = !deletedEntries.length;
  const items = sightings.slice(0, MAX_LISTED_SIGHTINGS).map(createSightingItem);
  if (!items.length) items.push(createListItem("No sightings", []));
  const omittedCount = sightings.length - MAX_LISTED_SIGHTINGS;
  if (omittedCount > 0) items.push(createListItem(`${omittedCount} older ones`, ["They are in the export."]));
  getElement("sighting-list").replaceChildren(...items);
}

function describePosition({ phone: phonePosition, photo_position: photoPosition }) {
  if (phonePosition) return `Phone was at ${formatPosition(phonePosition)} (±${phonePosition.accuracy_m} m)`;
  return photoPosition ? `Photo taken at ${formatPosition(photoPosition)}` : "Position not known";
}

function createSightingItem([key, sighting]) {
  const { label, labels = [label], time, time_s: timeS, source, picture: imageUrl } = sighting;
  const sourceText = timeS === undefined ? source : `${source}, at ${timeS} s`;
  const lines = [time ? new Date(time).toLocaleString() : "Time not known", describePosition(sighting), sourceText];
  const item = createListItem(formatLabels(labels), lines, imageUrl);
  const onclick = () => deleteSighting(key, sighting);
  item.append(createElement("button", { className: "delete", textContent: "Delete", onclick }));
  return item;
}

function createFeature({ phone: phonePosition, photo_position: photoPosition, ...properties }) {
  const position = phonePosition ?? photoPosition ?? null;
  return {
    type: "Feature",
    geometry: position && { type: "Point", coordinates: [position.lon, position.lat] },
    properties: {
      labels: [properties.label],
      ...properties,
      position_of: phonePosition === undefined ? "photo" : "phone",
      accuracy_m: position?.accuracy_m ?? null,
    },
  };
}

/** Downloads every sighting as sightings.geojson. */
export async function exportSightings() {
  const features = (await readEntries()).map(([, sighting]) => createFeature(sighting));
  downloadJson("sightings.geojson", "application/geo+json", { type: "FeatureCollection", format_version: 1, features });
}

/** Deletes every sighting, if the user confirms. */
export async function deleteSightings() {
  if (!confirm("Delete every sighting from this phone?")) return;
  unsavedSightings.clear();
  deletedEntries.length = 0;
  try {
    await runTransaction("readwrite", (store) => store.clear());
  } catch {
    showMessage("The sightings could not be deleted.");
  }
  await renderSightings();
}
