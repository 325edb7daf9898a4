// The crew's marks on a flight's events. `Mark` in firenet_tf/flight/review/crew.py defines their fields.
import { connectStore } from "./database.js";
import { createElement, downloadJson } from "./dom.js";
import { fitSize } from "./overlay.js";

const MAX_PHOTO_SIZE_PX = 1280;
const PHOTO_JPEG_QUALITY = 0.8;
const runTransaction = connectStore("firenet-marks", "marks", { keyPath: "key" });

/** By event key. The marks of every flight are kept, so opening another flight loses none. */
const marks = new Map();

export async function loadMarks() {
  for (const mark of await runTransaction("readonly", (store) => store.getAll())) marks.set(mark.key, mark);
}

export const getMark = (event) => marks.get(event.key);

/** Applies `changes` to the mark on `event`. If storage fails it rejects, and the mark lasts until the page closes. */
export async function updateMark(event, changes) {
  const mark = { ...getMark(event), ...changes, key: event.key, event: event.id, time: new Date().toISOString() };
  marks.set(mark.key, mark);
  await runTransaction("readwrite", (store) => store.put(mark));
  navigator.storage?.persist?.();
}

/** Returns `bitmap` as a downscaled JPEG in base64. */
export function encodeMarkPhoto(bitmap) {
  const [width, height] = fitSize(bitmap.width, bitmap.height, MAX_PHOTO_SIZE_PX);
  const canvas = createElement("canvas", { width, height });
  canvas.getContext("2d").drawImage(bitmap, 0, 0, width, height);
  return canvas.toDataURL("image/jpeg", PHOTO_JPEG_QUALITY).split(",")[1];
}

/** Downloads the marks on `events` as marks.json. */
export function exportMarks(events) {
  downloadJson("marks.json", "application/json", { format_version: 1, marks: events.map(getMark).filter(Boolean) });
}
