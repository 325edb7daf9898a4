// The state of a camera or video feed, derived from the detector's results on its frames.
import { ConfirmationWindow } from "./confirmation.js";
import { LABEL_COLORS } from "./settings.js";

const FRAME_TIMEOUT_MS = 2000;
const FROZEN_TIMEOUT_MS = 5000;
const FRAME_RATE_WINDOW_MS = 2000;
const MAX_FRAME_TIMES = 200;
/** The app does not track the camera's motion, so a confirmation after this long without one is a new event. */
const EVENT_GAP_S = 5;

/** Returns the status bar's headline for `labels`, such as "FIRE AND SMOKE". */
export const formatLabels = (labels) => labels.map((label) => label.toUpperCase()).join(" AND ");

export const getLabels = (detections) => detections.map(({ label }) => label);

/** Returns `text` with an initial capital and a period. */
export const formatSentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}.`;

/** Each `nowMs` is a value of `performance.now()`. */
export class FeedState {
  /** The detections in the latest frame. */
  detections = [];
  /** `{ labels, lastConfirmedS }` of the current event, or null. `labels` are its confirmed classes, by severity. */
  event = null;
  eventCount = 0;
  unusableFrameCount = 0;
  #unusableCause = null;
  #windows = new Map(Object.keys(LABEL_COLORS).map((label) => [label, new ConfirmationWindow()]));
  #frameTimesMs = [];
  #lastChecksum = null;
  #lastChangeMs = null;

  /**
   * Records the result of `Detector.detect` on the frame at `timeS` of the feed. Returns whether it confirms a new event,
   * or a new class of the current one.
   */
  addFrame({ detections, checksum, unusableCause }, timeS, nowMs) {
    this.detections = detections;
    this.#unusableCause = unusableCause;
    if (unusableCause) this.unusableFrameCount++;
    if (checksum !== this.#lastChecksum) this.#lastChangeMs = nowMs;
    this.#lastChecksum = checksum;
    this.#frameTimesMs.push(nowMs);
    if (this.#frameTimesMs.length > MAX_FRAME_TIMES) this.#frameTimesMs.shift();
    const detectedLabels = getLabels(detections);
    const allLabels = [...this.#windows.keys()];
    const confirmedLabels = allLabels.filter((label) =>
      this.#windows.get(label).addFrame(timeS, detectedLabels.includes(label)),
    );
    if (this.event && timeS - this.event.lastConfirmedS > EVENT_GAP_S) this.event = null;
    if (!confirmedLabels.length) return false;
    if (!this.event) this.eventCount++;
    const previousLabels = this.event?.labels ?? [];
    const labels = allLabels.filter((label) => previousLabels.includes(label) || confirmedLabels.includes(label));
    this.event = Object.assign(this.event ?? {}, { labels, lastConfirmedS: timeS });
    return labels.length > previousLabels.length;
  }

  /** Whether `label` was detected within its confirmation window. */
  isInView(label) {
    return this.#windows.get(label).hasDetection;
  }

  /** Returns the arguments of `setStatus`. The state is "clear" only while new frames arrive with no detection. */
  getStatus(nowMs) {
    if (!this.#frameTimesMs.length) return ["idle", "NOT WATCHING", "Waiting for video…"];
    if (nowMs - this.#frameTimesMs.at(-1) > FRAME_TIMEOUT_MS) return ["idle", "NOT WATCHING", "The video has frozen."];
    if (this.#unusableCause) return ["idle", "NOT WATCHING", formatSentence(this.#unusableCause)];
    const confirmedLabels = this.event?.labels.filter((label) => this.isInView(label)) ?? [];
    if (confirmedLabels.length) return ["alarm", formatLabels(confirmedLabels), "Confirmed, and in view."];
    if (nowMs - this.#lastChangeMs > FROZEN_TIMEOUT_MS) return ["idle", "NOT WATCHING", "The video has frozen."];
    if (this.detections.length) {
      return ["unconfirmed", `${formatLabels(getLabels(this.detections))}?`, "Hold steady to confirm."];
    }
    return ["clear", "WATCHING", "Nothing found."];
  }

  /** Returns the number of frames processed per second. */
  getFrameRate(nowMs) {
    const frameCount = this.#frameTimesMs.filter((timeMs) => nowMs - timeMs < FRAME_RATE_WINDOW_MS).length;
    return (1000 * frameCount) / FRAME_RATE_WINDOW_MS;
  }
}
