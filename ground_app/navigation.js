// The map dialog: a flight's map, the phone's position, the way to the selected event, and the crew's mark on it.
// `FlightMap` is the report's map, from firenet_tf/web/map.js.
import { createThumbnail, getElement, onFileSelected, setText } from "./dom.js";
import { encodeMarkPhoto, getMark, updateMark } from "./marks.js";
import { decodePhoto } from "./photo.js";
import { computeDistanceAndBearing, formatOffset, getPosition } from "./position.js";

const PHONE_STYLE = { radius: 9, color: "#fff", weight: 3, fillColor: "#0050ff", fillOpacity: 1, interactive: false };
const STORAGE_ERROR = "Storage is full or blocked. Export the marks before this page closes.";

const dialog = getElement("navigation");
const statusButtons = dialog.querySelectorAll("[data-status]");
let openFlight = null;
let flightMap = null;
let phoneMarker = null;
let selectedEvent = null;

/** Binds the dialog's controls. `onClose()` is called whenever it closes. */
export function initializeNavigation(onClose) {
  dialog.onclose = onClose;
  getElement("close-navigation").onclick = () => dialog.close();
  for (const button of statusButtons) {
    const { status } = button.dataset;
    button.onclick = () => saveMark(selectedEvent, { status: getMark(selectedEvent)?.status === status ? null : status });
  }
  getElement("note").oninput = ({ target }) => saveMark(selectedEvent, { note: target.value.toWellFormed() });
  getElement("add-photo").onclick = () => getElement("mark-file").click();
  onFileSelected(getElement("mark-file"), attachPhoto);
}

/** Opens the dialog on `flight`, with its event `eventId` selected. */
export function openNavigation(flight, eventId) {
  getElement("map").hidden = !flight.map;
  dialog.showModal();
  selectedEvent = null;
  if (flight !== openFlight) createMap(flight.map);
  openFlight = flight;
  selectEvent(eventId);
  const phonePosition = getPosition();
  if (flightMap && phonePosition && selectedEvent.place) fitPhoneAndEvent(phonePosition);
}

function fitPhoneAndEvent(phonePosition) {
  const points = [phonePosition, selectedEvent.place ?? phonePosition].map(({ lat, lon }) => [lat, lon]);
  flightMap.leaflet.fitBounds(points, { padding: [70, 70], maxZoom: FlightMap.MAX_FIT_ZOOM, animate: false });
}

/** Moves the phone's marker. The view follows only if this move leaves it, so a user's own panning is kept. */
function movePhoneMarker(phonePosition) {
  const view = flightMap.leaflet.getBounds();
  const wasInView = !flightMap.leaflet.hasLayer(phoneMarker) || view.contains(phoneMarker.getLatLng());
  phoneMarker.setLatLng([phonePosition.lat, phonePosition.lon]).addTo(flightMap.leaflet);
  if (wasInView && !view.contains(phoneMarker.getLatLng())) fitPhoneAndEvent(phonePosition);
}

/** `mapData` is the result of `build_map_data`, which is null if nothing has a position. */
function createMap(mapData) {
  flightMap?.leaflet.remove();
  flightMap = null;
  if (!mapData) return;
  flightMap = new FlightMap(getElement("map"), selectEvent);
  flightMap.setEvents(mapData.events);
  for (const [name, features] of Object.entries(mapData.features)) flightMap.setFeatures(name, features);
  if (mapData.paths.length) flightMap.setPaths(mapData.paths);
  flightMap.fitAll();
  phoneMarker = L.circleMarker([0, 0], PHONE_STYLE);
}

function selectEvent(eventId) {
  const event = openFlight.events.find(({ id }) => id === eventId);
  if (!event) return; // An unconfirmed detection has a marker, and is not an event.
  selectedEvent = event;
  getElement("note").value = getMark(event)?.note ?? "";
  setText(getElement("mark-error"), "");
  renderMark();
  renderImages();
  renderNavigation();
  flightMap?.leaflet.invalidateSize();
  flightMap?.selectEvent(eventId);
}

/** Updates the phone's marker, and the arrow and the distance to the selected event. */
export function renderNavigation() {
  if (!dialog.open || !selectedEvent) return;
  const { id, label, place: position, error_m: errorM } = selectedEvent;
  const phonePosition = getPosition();
  if (flightMap && phonePosition) movePhoneMarker(phonePosition);
  else phoneMarker?.remove();
  const offset = phonePosition && position && computeDistanceAndBearing(phonePosition, position);
  const missingCause = position ? "Phone's position not known" : "No position";
  getElement("arrow").hidden = !offset;
  getElement("arrow").style.rotate = `${offset?.bearingDeg ?? 0}deg`;
  setText(getElement("distance"), offset ? formatOffset(offset) : missingCause);
  setText(getElement("target"), `Event ${id}: ${label}${errorM ? `, ±${Math.round(errorM)} m` : ""}. North is up.`);
}

function renderMark() {
  const status = getMark(selectedEvent)?.status;
  for (const button of statusButtons) button.setAttribute("aria-pressed", button.dataset.status === status);
}

function renderImages() {
  const thumbnails = selectedEvent.images.map((imageUrl) => createThumbnail(imageUrl, "The drone's picture"));
  const photo = getMark(selectedEvent)?.photo;
  if (photo) thumbnails.unshift(createThumbnail(`data:image/jpeg;base64,${photo}`, "The crew's photo"));
  getElement("event-images").replaceChildren(...thumbnails);
}

async function saveMark(event, changes) {
  await updateMark(event, changes).catch(() => setText(getElement("mark-error"), STORAGE_ERROR));
  renderMark();
}

async function attachPhoto(file) {
  const event = selectedEvent;
  const bitmap = await decodePhoto(file);
  if (!bitmap) return setText(getElement("mark-error"), `${file.name} cannot be read as a photo.`);
  await saveMark(event, { photo: encodeMarkPhoto(bitmap) });
  bitmap.close();
  renderImages();
}
