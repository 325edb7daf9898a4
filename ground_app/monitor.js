// The Watch tab: runs the detector on the camera, a video or a photo, and drives the status bar and the alarm.
import { isAlarmActive, startAlarm } from "./alarm.js";
import { getElement, hideMessage, setText, showMessage } from "./dom.js";
import { FeedState, formatLabels, formatSentence, getLabels } from "./feed.js";
import { createSnapshot, drawOverlay, fitSize } from "./overlay.js";
import { decodePhoto, readPhotoOrigin } from "./photo.js";
import { getPosition } from "./position.js";
import { saveSighting } from "./sightings.js";
import { UnconfirmedDetections } from "./unconfirmed.js";

const STATUS_INTERVAL_MS = 250;
/** A video file plays slower if necessary, so that about this much of it passes between two analyzed frames. */
const MAX_FRAME_GAP_MS = 250;
const MIN_PLAYBACK_RATE = 1 / 16; // The lowest that Chromium accepts.
const WAKE_LOCK_ERROR = "The screen may turn off, which stops the analysis. Turn off auto-lock and power saving.";
const CAMERA_CONSTRAINTS = { video: { facingMode: "environment", width: { ideal: 1280 } } };
const CAMERA_ERROR_MESSAGES = {
  NotAllowedError: "Camera access was denied. Allow it in the browser's settings for this page.",
  NotFoundError: "This device has no camera.",
  NotReadableError: "The camera is busy. Close the app that is using it.",
};

const video = getElement("video");
const photoCanvas = getElement("photo");
const overlayCanvas = getElement("overlay");
let detector = null;
let acceleratorName = null;
/**
 * `{ updateStatus, stopVideo, wakeLock }` for the current input; `stopVideo` is null unless one plays. Replacing
 * it cancels the previous session, so asynchronous code compares its own session with this one after each `await`.
 */
let activeSession = null;
let lastAlarm = null;

/** Enables the controls, once `loadedDetector` is ready on the backend named `accelerator`. */
export function initializeMonitor(loadedDetector, accelerator) {
  detector = loadedDetector;
  acceleratorName = accelerator;
  getElement("camera").disabled = false;
  getElement("open").disabled = false;
  resetSession("Start the camera, or open a file.");
  setInterval(() => activeSession.updateStatus(), STATUS_INTERVAL_MS);
}

/** Sets the status bar. `state` is "idle", "clear", "unconfirmed" or "alarm"; an active alarm overrides the others. */
export function setStatus(state, headline, detail) {
  if (isAlarmActive() && state !== "alarm") {
    setStatus("alarm", lastAlarm.headline, `Alarm at ${lastAlarm.time}. Now: ${headline.toLowerCase()}`);
    return;
  }
  getElement("status").dataset.state = state;
  setText(getElement("headline"), headline);
  setText(getElement("detail"), detail);
}

/** Stops the current input, and returns a new idle session whose status has the text `detail`. */
function resetSession(detail) {
  if (video.srcObject) stopStream(video.srcObject);
  URL.revokeObjectURL(video.src);
  Object.assign(video, { srcObject: null, onended: null, onerror: null });
  video.removeAttribute("src");
  video.load();
  activeSession?.wakeLock?.release();
  photoCanvas.hidden = true;
  drawOverlay(overlayCanvas, [], 1, 1);
  setText(getElement("camera"), "Start camera");
  setText(getElement("rate"), "");
  activeSession = { updateStatus: () => setStatus("idle", "NOT WATCHING", detail), stopVideo: null, wakeLock: null };
  activeSession.updateStatus();
  return activeSession;
}

/** Ends `session` and shows `message`, unless the session is already cancelled. */
function failSession(session, message) {
  if (session !== activeSession) return;
  resetSession("Nothing is being analyzed.");
  showMessage(message);
}

function stopStream(stream) {
  for (const track of stream.getTracks()) track.stop();
}

/** Stops the camera or video if one is playing, and otherwise starts the camera. */
export async function toggleCamera() {
  if (activeSession.stopVideo) return activeSession.stopVideo("Stopped");
  hideMessage();
  const session = resetSession("Waiting for the camera…");
  if (!navigator.mediaDevices) return failSession(session, "The camera needs a secure page: open this one over HTTPS.");
  requestWakeLock(session); // WebKit grants it only during the tap, which has expired after the camera prompt.
  try {
    const stream = await navigator.mediaDevices.getUserMedia(CAMERA_CONSTRAINTS);
    if (session !== activeSession) return stopStream(stream);
    video.srcObject = stream;
    stream.getVideoTracks()[0].onended = () => failSession(session, "The camera has stopped.");
  } catch (error) {
    const message = CAMERA_ERROR_MESSAGES[error.name] ?? `The camera could not be started (${error.name}).`;
    return failSession(session, message);
  }
  await processVideo(session, "camera", () => ({ time: new Date().toISOString(), phone: getPosition() }));
}

/** Processes `file` as a video or a photo, according to its media type and its suffix. */
export async function openMediaFile(file) {
  hideMessage();
  const session = resetSession(`Opening ${file.name}…`);
  const isVideo = file.type.startsWith("video/") || /\.(mp4|mov|m4v|webm|mkv)$/i.test(file.name);
  if (!isVideo) return processPhoto(session, file);
  video.src = URL.createObjectURL(file);
  video.onerror = () =>
    failSession(session, `${file.name} is corrupt, or this browser cannot play it. It was not fully examined.`);
  requestWakeLock(session);
  return processVideo(session, file.name, (timeS) => ({ time: null, time_s: Number(timeS.toFixed(1)), photo_position: null }));
}

async function processPhoto(session, file) {
  const photo = await decodePhoto(file);
  if (!photo) {
    const cause = "corrupt, too large, or not a photo that this browser reads";
    return failSession(session, `${file.name} is ${cause}. It was not examined.`);
  }
  const origin = { source: file.name, ...(await readPhotoOrigin(file)) };
  let result;
  try {
    result = await detector.detect(photo).finally(() => photo.close());
  } catch (error) {
    return failSession(session, `The model failed: ${error.message}.`);
  }
  const snapshot = createSnapshot(result);
  result.bitmap.close();
  if (session !== activeSession) return;
  showSnapshot(snapshot);
  const { detections, unusableCause } = result;
  const labels = getLabels(detections);
  const detail = "In this photo. The camera is not watching.";
  if (unusableCause) {
    session.updateStatus = () => setStatus("idle", "NOT EXAMINED", formatSentence(unusableCause));
  } else if (labels.length) {
    triggerAlarm(labels);
    saveSighting(labels, detections[0].score, origin, snapshot);
    session.updateStatus = () => setStatus("alarm", formatLabels(labels), detail);
  } else {
    session.updateStatus = () => setStatus("idle", "NOTHING FOUND", detail);
  }
  session.updateStatus();
}

function showSnapshot(snapshot) {
  Object.assign(photoCanvas, { width: snapshot.width, height: snapshot.height, hidden: false });
  photoCanvas.getContext("2d").drawImage(snapshot, 0, 0);
}

/**
 * Plays the video element, and runs the detector on its latest frame until `session` ends. `getOrigin(timeS)` returns
 * the time and position of a new sighting.
 */
async function processVideo(session, sourceName, getOrigin) {
  const feed = new FeedState();
  const unconfirmed = new UnconfirmedDetections();
  const isFile = !video.srcObject;
  session.stopVideo = (reason) => showVideoSummary(reason, feed, unconfirmed.getBest());
  session.updateStatus = () => {
    const nowMs = performance.now();
    setStatus(...feed.getStatus(nowMs));
    setText(getElement("rate"), `${feed.getFrameRate(nowMs).toFixed(0)} frames a second, on ${acceleratorName}`);
  };
  setText(getElement("camera"), "Stop");
  let waitForFrame;
  try {
    waitForFrame = subscribeToFrames(session);
    if (isFile) video.playbackRate = MIN_PLAYBACK_RATE;
    await video.play();
    if (!video.videoWidth) throw new Error("no video track");
  } catch {
    return failSession(session, `${sourceName} has no video that this browser can play. It was not examined.`);
  }
  const drawDetections = () => {
    if (session !== activeSession) return;
    drawOverlay(overlayCanvas, feed.detections, ...fitSize(video.videoWidth, video.videoHeight));
  };
  const feedStartMs = performance.now();
  try {
    while ((await waitForFrame()) && session === activeSession) {
      const startMs = performance.now();
      const timeS = isFile ? video.currentTime : (startMs - feedStartMs) / 1000;
      const result = await detector.detect(video);
      if (session !== activeSession) return result.bitmap.close();
      const nowMs = performance.now();
      if (isFile) video.playbackRate = Math.max(MIN_PLAYBACK_RATE, Math.min(1, MAX_FRAME_GAP_MS / (nowMs - startMs)));
      setTimeout(drawDetections); // Deferred, so that the worker gets the next frame first.
      if (feed.addFrame(result, timeS, nowMs)) reportEvent(feed.event, result, { source: sourceName, ...getOrigin(timeS) });
      unconfirmed.addFrame(result, timeS, feed);
      result.bitmap.close();
      session.updateStatus();
    }
    if (session === activeSession) session.stopVideo("The video has ended");
  } catch (error) {
    failSession(session, `The analysis stopped: ${error.message}.`);
  }
}

/** Starts the alarm for `event`, and stores its sighting with the frame of `result`, replacing any earlier one. */
function reportEvent(event, result, origin) {
  const { labels, pendingKey } = event;
  triggerAlarm(labels);
  event.origin ??= origin;
  event.score = result.detections.find(({ label }) => label === labels[0])?.score ?? event.score;
  const sightingFields = [labels, event.score, event.origin, createSnapshot(result)];
  event.pendingKey = Promise.resolve(pendingKey).then((key) => saveSighting(...sightingFields, key));
}

/** Ends the session, with the totals of `feed`. `detection` is its best unconfirmed one, or undefined. */
function showVideoSummary(reason, { eventCount, unusableFrameCount }, detection) {
  let detail = `${reason}, with ${eventCount} sighting${eventCount === 1 ? "" : "s"}.`;
  if (unusableFrameCount) detail += " Blank or covered frames were NOT EXAMINED.";
  const session = resetSession(detail);
  if (!detection) return;
  showSnapshot(detection.snapshot);
  detail = `Seen at ${detection.timeS.toFixed(1)} s, too briefly to confirm. ${detail}`;
  session.updateStatus = () => setStatus("unconfirmed", `${formatLabels([detection.label])}?`, detail);
  session.updateStatus();
}

/**
 * Returns an async function that waits until the video element has shown a frame since its previous call, and resolves
 * to true. It resolves to false once the video has ended.
 */
function subscribeToFrames(session) {
  let hasNewFrame = false;
  let resolveWait = null;
  const handleFrame = () => {
    hasNewFrame = true;
    resolveWait?.();
    if (session === activeSession) video.requestVideoFrameCallback(handleFrame);
  };
  video.requestVideoFrameCallback(handleFrame);
  video.onended = () => resolveWait?.();
  return async () => {
    if (!hasNewFrame && !video.ended) await new Promise((resolve) => (resolveWait = resolve));
    const isAvailable = hasNewFrame;
    hasNewFrame = false;
    return isAvailable;
  };
}

async function requestWakeLock(session) {
  session.wakeLock = await navigator.wakeLock?.request().catch(() => null);
  if (session !== activeSession) session.wakeLock?.release();
  else if (!session.wakeLock) showMessage(WAKE_LOCK_ERROR);
}

// A phone pauses the video and releases the wake lock while the page is hidden.
document.onvisibilitychange = () => {
  const session = activeSession;
  if (document.hidden || !session?.stopVideo) return;
  // If playback fails, the status shows a frozen feed.
  video.play().then(() => requestWakeLock(session), () => {});
};

function triggerAlarm(labels) {
  lastAlarm = { headline: formatLabels(labels), time: new Date().toLocaleTimeString() };
  startAlarm();
}
