// The Flight tab: the events of a flight file or an events.geojson, with the distance and bearing to each.
import { connectStore } from "./database.js";
import { createElement, createListItem, getElement, hideMessage, showMessage } from "./dom.js";
import { exportMarks, getMark, loadMarks } from "./marks.js";
import { openNavigation } from "./navigation.js";
import { computeDistanceAndBearing, formatOffset, formatPosition, getPosition, parsePosition } from "./position.js";

const MAX_FORMAT_VERSION = 1;
const MAX_FILE_MB = 50;
const MAX_LISTED_EVENTS = 200;
const STORAGE_KEY = "firenet-flight";
const runTransaction = connectStore(STORAGE_KEY, "flight");

/** `{ name, events, map, isPartial, hasUnconfirmed }` or null. It is stored, so keys can be added, never renamed. */
let flight = null;

/** Loads the stored flight and marks. Before FireNet 0.6, the flight was in `localStorage`. */
export async function loadStoredFlight() {
  try {
    await loadMarks();
    const storedFlight = await runTransaction("readonly", (store) => store.get(STORAGE_KEY));
    flight ??= storedFlight ?? JSON.parse(localStorage.getItem(STORAGE_KEY));
  } catch {
    showMessage("The saved flight and marks cannot be read. This browser may block storage.");
  }
}

/** Opens the flight file `fileName` that `firenet app --flight` serves beside this page. */
export async function fetchFlight(fileName) {
  const response = await fetch(encodeURIComponent(fileName), { cache: "no-store" }).catch(() => null);
  if (response?.ok) await openFlightFile(new File([await response.blob()], fileName));
  else showMessage("The flight could not be fetched. Join the laptop's network, and scan its QR code again.");
}

export const exportFlightMarks = () => exportMarks(flight.events);

/** Parses, stores and lists the flight in `file`, or shows why it is invalid. */
export async function openFlightFile(file) {
  try {
    flight = await parseFlightFile(file);
  } catch (error) {
    const cause = error.name === "Error" ? `: ${error.message}` : ""; // A SyntaxError or TypeError would not help.
    showMessage(`${file.name} cannot be read as a flight${cause}.`);
    return;
  }
  hideMessage();
  try {
    await runTransaction("readwrite", (store) => store.put(flight, STORAGE_KEY));
  } catch {
    showMessage("Storage is full or blocked, so this flight must be opened again after a reload.");
  }
  renderFlight();
}

async function parseFlightFile(file) {
  if (file.size > MAX_FILE_MB * 1e6) throw new Error(`it is over ${MAX_FILE_MB} MB`);
  const collection = JSON.parse(await file.text());
  const events = collection.features.map(parseEvent);
  const version = collection.format_version;
  if (version > MAX_FORMAT_VERSION) throw new Error(`its format version is ${version}; update this app`);
  if (collection.type !== "FeatureCollection" || !Number.isInteger(version)) throw new Error("FireNet did not write it");
  // An empty map layer has the same members as the empty events.geojson of FireNet 0.4, which lacks `unconfirmed`.
  if (!events.length && !collection.unconfirmed && !file.name.startsWith("events")) throw new Error("it has no events");
  return {
    name: file.name,
    events,
    map: collection.map,
    isPartial: collection.not_examined?.length > 0 || collection.finished === false,
    hasUnconfirmed: collection.unconfirmed?.length > 0,
  };
}

/** Converts a GeoJSON feature to an event, whose `place` is its position or null. */
function parseEvent({ geometry, properties }) {
  const { id, label, level, error_m, position_error, source, first_seen, review, excluded_by, max_temperature_c } = properties;
  const isEvent = Number.isInteger(id) && typeof label === "string" && (!geometry || geometry.type === "Point");
  if (!isEvent) throw new Error("its features are not events");
  const [lon, lat] = geometry?.coordinates ?? [];
  const place = parsePosition(lat, lon);
  const drone = parsePosition(properties.drone_lat, properties.drone_lon);
  const { key, images = [] } = properties; // Only a flight file has these.
  const origin = { drone, source, first_seen };
  return { id, label, level, max_temperature_c, error_m, place, position_error, ...origin, review, excluded_by, key, images };
}

/** Lists the open flight's events, nearest first. */
export function renderFlight() {
  const list = getElement("fire-list");
  getElement("export-marks").hidden = !flight?.events.some(getMark);
  if (!flight) {
    list.replaceChildren(createListItem("No flight is open", ["Open a flight file, or an events.geojson."]));
    return;
  }
  const phonePosition = getPosition();
  const events = flight.events.map((event) => ({
    ...event,
    offset: phonePosition && event.place && computeDistanceAndBearing(phonePosition, event.place),
  }));
  const getSortKey = (event) => event.offset?.distanceM ?? Number.MAX_VALUE;
  events.sort((first, second) => getSortKey(first) - getSortKey(second));
  list.replaceChildren(createSummaryItem(phonePosition), ...events.slice(0, MAX_LISTED_EVENTS).map(createEventItem));
}

function createSummaryItem(phonePosition) {
  const [startTime] = flight.events.flatMap((event) => event.first_seen ?? []).sort();
  const lines = [
    startTime ? `Flight of ${formatTimestamp(startTime)}` : "The flight's date is not known.",
    phonePosition
      ? `From this phone (±${phonePosition.accuracy_m} m); bearings from true north.`
      : "The phone's position is not known, so there are no distances.",
  ];
  if (flight.isPartial) lines.push("PART OF THIS FLIGHT WAS NOT EXAMINED.");
  if (flight.hasUnconfirmed) lines.push("POSSIBLE FIRE WAS SEEN AND NOT CONFIRMED. See the flight's report.");
  if (flight.events.length > MAX_LISTED_EVENTS) lines.push(`Only the first ${MAX_LISTED_EVENTS} are shown.`);
  return createListItem(`${flight.events.length} event${flight.events.length === 1 ? "" : "s"}`, [flight.name, ...lines]);
}

/** Returns the date, hour and minute of the ISO 8601 `timestamp`, unconverted: a drone's clock may have no time zone. */
const formatTimestamp = (timestamp) => String(timestamp).replace(/T(\d\d:\d\d)[\d:.]*/, " $1 ").trim();

function createEventItem(event) {
  const item = createListItem(...describeEvent(event), event.images?.[0]);
  const onclick = () => openNavigation(flight, event.id);
  if (event.key) item.append(createElement("button", { className: "navigate", textContent: "Map and mark", onclick }));
  return item;
}

/** Returns the title and the lines of the list item of `event`. */
function describeEvent(event) {
  const { id, label, level, error_m: errorM, place: position, offset, drone: dronePosition } = event;
  const name = `Event ${id}: ${label}${level ? `, level ${level}` : ""}`;
  const status = getMark(event)?.status;
  const details = [
    status && `Marked ${status.toUpperCase()}`,
    event.review === "dismissed" && "DISMISSED in review",
    event.excluded_by && `EXCLUDED by ${event.excluded_by}`,
    Number.isFinite(event.max_temperature_c) && `Peak ${Math.round(event.max_temperature_c)} °C`,
    event.source && `In ${String(event.source).split(/[/\\]/).at(-1)}`,
    event.first_seen && `First seen ${formatTimestamp(event.first_seen)}`,
  ].filter(Boolean);
  if (!position) {
    // The advice after the cause names options of the command line, which a crew's phone does not have.
    const reason = `Reason: ${event.position_error?.replace(/; give --.*/, "") ?? "not recorded"}`;
    const droneText = dronePosition ? `The DRONE was at ${formatPosition(dronePosition)}` : "Drone's position not known";
    return ["No position", [name, reason, droneText, ...details]];
  }
  const lines = [formatPosition(position) + (errorM ? ` (±${Math.round(errorM)} m)` : ""), ...details];
  return offset ? [formatOffset(offset), [name, ...lines]] : [name, lines];
}
