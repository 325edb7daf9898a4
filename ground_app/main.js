// The entry point: binds the controls, registers the service worker and loads the model.
import { stopAlarm, unlockAudio } from "./alarm.js";
import { Detector } from "./detector.js";
import { getElement, hideMessage, onFileSelected, showMessage } from "./dom.js";
import { exportFlightMarks, fetchFlight, loadStoredFlight, openFlightFile, renderFlight } from "./flight.js";
import { initializeMonitor, openMediaFile, setStatus, toggleCamera } from "./monitor.js";
import { initializeNavigation, renderNavigation } from "./navigation.js";
import { watchPosition } from "./position.js";
import { deleteSightings, exportSightings, renderSightings, undoDeletion } from "./sightings.js";

const FLIGHT_REFRESH_MS = 10_000;
const OFFLINE_ERROR = "This page could not be cached for offline use. It needs HTTPS, and 20 MB of storage.";
const tabButtons = document.querySelectorAll("[data-tab]");

function refreshFlightTab() {
  if (!getElement("fires").hidden) renderFlight();
  renderNavigation();
}

/** Opens the flight that the URL's fragment names, as in the QR code of `firenet app --flight`. */
async function openLinkedFlight() {
  const fileName = new URLSearchParams(location.hash.slice(1)).get("flight");
  if (!fileName) return;
  history.replaceState(null, "", location.pathname); // A reload in the field must not fetch it again.
  await fetchFlight(fileName);
  selectTab("fires");
}

function startGeolocation() {
  watchPosition(refreshFlightTab);
}

function selectTab(name) {
  for (const button of tabButtons) button.setAttribute("aria-pressed", button.dataset.tab === name);
  getElement("sightings").hidden = name !== "sightings";
  getElement("fires").hidden = name !== "fires";
  // The video is minimized rather than hidden, since a browser delivers no frames of a video that it does not draw.
  getElement("watch").classList.toggle("minimized", name !== "watch");
  if (name === "sightings") renderSightings();
  if (name === "fires") {
    startGeolocation();
    renderFlight();
  }
}

function bindControls() {
  for (const button of tabButtons) button.onclick = () => selectTab(button.dataset.tab);
  document.addEventListener("click", unlockAudio, { capture: true });
  getElement("camera").onclick = () => {
    startGeolocation();
    toggleCamera();
  };
  getElement("open").onclick = () => {
    // WebKit grants a wake lock outside a tap, as a video file needs, only if it has granted one during a tap.
    navigator.wakeLock?.request().then((wakeLock) => wakeLock.release(), () => {});
    getElement("file").click();
  };
  getElement("open-flight").onclick = () => getElement("flight-file").click();
  getElement("export-marks").onclick = exportFlightMarks;
  initializeNavigation(refreshFlightTab);
  addEventListener("hashchange", openLinkedFlight);
  getElement("silence").onclick = stopAlarm;
  getElement("message").onclick = hideMessage;
  getElement("export").onclick = exportSightings;
  getElement("undo").onclick = undoDeletion;
  getElement("viewer").onclick = () => getElement("viewer").close();
  getElement("clear").onclick = deleteSightings;
  onFileSelected(getElement("file"), openMediaFile);
  onFileSelected(getElement("flight-file"), openFlightFile);
}

/** Resolves once the service worker controls this page. */
async function registerServiceWorker() {
  const registration = await navigator.serviceWorker.register("offline.js").catch((error) => {
    if (!navigator.serviceWorker.controller) throw error;
  });
  if (navigator.serviceWorker.controller) return;
  await new Promise((resolve, reject) => {
    const worker = registration.installing ?? registration.waiting ?? registration.active;
    navigator.serviceWorker.oncontrollerchange = resolve;
    worker.onstatechange = () => {
      if (worker.state === "redundant") reject(new Error("the service worker failed to install"));
    };
    worker.postMessage("claim"); // After a forced reload the worker is active, but does not control the page.
  });
}

async function loadModel() {
  try {
    const detector = new Detector();
    const { accelerator } = await detector.load();
    initializeMonitor(detector, accelerator);
  } catch (error) {
    setStatus("idle", "NOT WATCHING", "There is no model.");
    showMessage(`The model failed to load: ${error.message}. Reload the page with a network.`);
  }
}

bindControls();
loadStoredFlight().then(refreshFlightTab).then(openLinkedFlight);
setInterval(refreshFlightTab, FLIGHT_REFRESH_MS); // A position expires without an event.
navigator.serviceWorker?.addEventListener("message", () => showMessage(OFFLINE_ERROR));
// The service worker comes first, so that it caches the LiteRT.js build that loading the model fetches.
await registerServiceWorker().catch(() => showMessage(OFFLINE_ERROR));
await loadModel();
