/* The live view: polls the watch's state and frames, and sounds an alarm for new events and for anything that stops. */
"use strict";

const POLL_INTERVAL_MS = 300;
const REQUEST_TIMEOUT_MS = 2000;
const MAX_FRAME_AGE_S = 1.5;
const MAX_LISTED_EVENTS = 100;
const SIREN_INTERVAL_MS = 1200;
const LABEL_TITLES = { fire: "Fire", hotspot: "Hot spot", smoke: "Smoke" };

const getElement = (id) => document.getElementById(id);
const sleep = (durationMs) => new Promise((resolve) => setTimeout(resolve, durationMs));
const request = (url) => fetch(url, { signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) });
const getEventKey = (event) => `${event.id} ${event.label}`;
const getEventTitle = (event) => `${LABEL_TITLES[event.label]} ${event.id}, level ${event.level}`;

const figures = [];
const droneMarkers = [];
const acknowledgedKeys = new Set();
let pendingKeys = [];
let drawnEventsJson = "";
let flightMap = null;
let audioContext = null;
let hasUserMovedMap = false;

function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

async function pollFrames(index, image) {
  for (;;) {
    try {
      const response = await request(`frames/${index}.jpg`);
      if (response.status === 200) {
        const previousUrl = image.src;
        image.src = URL.createObjectURL(await response.blob());
        await image.decode();
        image.hidden = false;
        URL.revokeObjectURL(previousUrl);
      }
    } catch {
      await sleep(POLL_INTERVAL_MS);
    }
  }
}

/** Update the figure of `stream`, and return its faults. Each has a `key` if it should sound the alarm. */
function renderStream(stream, index) {
  if (!figures[index]) {
    figures[index] = getElement("stream-template").content.firstElementChild.cloneNode(true);
    getElement("streams").append(figures[index]);
    pollFrames(index, figures[index].querySelector("img"));
  }
  const select = (selector) => figures[index].querySelector(selector);
  const { frame_age_s: frameAge, pose_age_s: poseAge } = stream;
  const isVideoStopped = frameAge === null || frameAge > MAX_FRAME_AGE_S;
  const isPoseStopped = poseAge !== null && poseAge > stream.max_pose_age_s;
  const cause = stream.failure ?? (frameAge === null ? "waiting for video" : "the video has stopped");
  setText(select(".name"), `${index + 1}: ${stream.name}`);
  setText(select(".stopped"), isVideoStopped ? `NOT EXAMINED: ${cause}` : "");
  setText(select(".frame-age"), frameAge === null ? "No frame yet" : `Frame ${frameAge.toFixed(1)} s old`);
  setText(select(".pose-age"), poseAge === null ? "No telemetry" : `Pose ${poseAge.toFixed(1)} s old`);
  select(".frame-age").classList.toggle("stale", isVideoStopped);
  select(".pose-age").classList.toggle("stale", isPoseStopped || !stream.has_pose);
  const prefix = figures.length > 1 ? `Stream ${index + 1}: ` : "";
  return [
    isVideoStopped && { text: `${prefix}NOT EXAMINED: ${cause}`, key: frameAge !== null && `video ${index}` },
    isPoseStopped && { text: `${prefix}TELEMETRY STOPPED: no positions`, key: `pose ${index}` },
    stream.is_candidates_only && { text: `${prefix}Thermal video cannot show that there is no fire` },
  ].filter(Boolean);
}

function describePosition(event) {
  if (event.lat === null) return `No position: ${event.position_error ?? "there is no telemetry"}`;
  return `${event.lat.toFixed(6)}, ${event.lon.toFixed(6)} · ${event.mgrs} · within ${Math.ceil(event.error_m)} m`;
}

function renderEventList(events) {
  const items = events.slice(-MAX_LISTED_EVENTS).toReversed().map((event) => {
    const item = document.createElement("li");
    item.className = event.is_excluded ? "excluded" : event.label;
    const title = getEventTitle(event) + (event.is_excluded ? " (in an exclusion zone)" : "");
    item.append(Object.assign(document.createElement("strong"), { textContent: title }), describePosition(event));
    return item;
  });
  getElement("events").replaceChildren(...items);
}

function createMap() {
  getElement("no-position").hidden = true;
  getElement("map").hidden = false;
  for (const type of ["pointerdown", "wheel", "keydown"]) {
    getElement("map").addEventListener(type, () => (hasUserMovedMap = true), { passive: true });
  }
  return new FlightMap(getElement("map"));
}

/** The view follows the drones and the events until the user moves it. */
function renderMap(streams, events, haveEventsChanged) {
  const located = events.filter((event) => event.lat !== null);
  const positions = [...streams.map((stream) => stream.drone).filter(Boolean), ...located].map(({ lat, lon }) => [lat, lon]);
  if (!positions.length) return;
  const isNewMap = !flightMap;
  flightMap ??= createMap();
  const bounds = L.latLngBounds(positions);
  if (isNewMap || !(hasUserMovedMap || flightMap.leaflet.getBounds().pad(-0.1).contains(bounds))) {
    flightMap.leaflet.fitBounds(bounds.pad(0.5), { maxZoom: 17, animate: false });
  }
  if (isNewMap || haveEventsChanged) {
    const marks = located.map((event) => ({ ...event, title: getEventTitle(event), is_inactive: event.is_excluded }));
    flightMap.setEvents(marks.toSorted((first, second) => second.level - first.level));
  }
  for (const [index, { drone }] of streams.entries()) {
    if (!drone) continue;
    droneMarkers[index] ??= L.circleMarker([drone.lat, drone.lon], { radius: 8, color: "#fff", fillColor: "#0033cc", fillOpacity: 1 })
      .bindTooltip(`Drone ${index + 1}`, { permanent: true, direction: "bottom" })
      .addTo(flightMap.leaflet);
    droneMarkers[index].setLatLng([drone.lat, drone.lon]);
  }
}

function renderBanner(events, faults) {
  const faultKeys = faults.map((fault) => fault.key).filter(Boolean);
  const activeKeys = new Set([...events.map(getEventKey), ...faultKeys]);
  for (const key of acknowledgedKeys.difference(activeKeys)) acknowledgedKeys.delete(key);
  pendingKeys = [...activeKeys.difference(acknowledgedKeys)];
  const newEvent = events.findLast((event) => !acknowledgedKeys.has(getEventKey(event)));
  const texts = [newEvent && `NEW: ${getEventTitle(newEvent)}`, ...faults.map((fault) => fault.text)].filter(Boolean);
  setText(getElement("status"), texts.join(" · ") || `Watching · events: ${events.length}`);
  getElement("banner").className = newEvent ? "alarm" : faults.length ? "warning" : "";
  getElement("acknowledge").hidden = !pendingKeys.length;
}

async function pollState() {
  let activeEvents = [];
  for (;;) {
    const state = await request("state.json").then((response) => response.json()).catch(() => null);
    if (state) {
      const eventsJson = JSON.stringify(state.events);
      if (eventsJson !== drawnEventsJson) renderEventList(state.events);
      renderMap(state.streams, state.events, eventsJson !== drawnEventsJson);
      drawnEventsJson = eventsJson;
      activeEvents = state.events.filter((event) => !event.is_excluded);
      renderBanner(activeEvents, state.streams.flatMap(renderStream));
    } else {
      for (const figure of figures) {
        setText(figure.querySelector(".stopped"), "NOT EXAMINED: FireNet is not answering");
        for (const selector of [".frame-age", ".pose-age"]) setText(figure.querySelector(selector), "");
      }
      renderBanner(activeEvents, [{ text: "NOT WATCHING: FireNet has stopped or is not answering", key: "server" }]);
    }
    await sleep(POLL_INTERVAL_MS);
  }
}

function playSiren() {
  const oscillator = new OscillatorNode(audioContext, { type: "square", frequency: 700 });
  oscillator.frequency.linearRampToValueAtTime(1200, audioContext.currentTime + 0.6);
  oscillator.connect(new GainNode(audioContext, { gain: 0.3 })).connect(audioContext.destination);
  oscillator.start();
  oscillator.stop(audioContext.currentTime + 0.6);
}

// A browser plays sound only after a click.
getElement("sound").onclick = () => {
  audioContext = new AudioContext();
  getElement("sound").hidden = true;
  playSiren();
};
getElement("acknowledge").onclick = () => {
  for (const key of pendingKeys.splice(0)) acknowledgedKeys.add(key);
};
setInterval(() => audioContext && pendingKeys.length && playSiren(), SIREN_INTERVAL_MS);
pollState();
