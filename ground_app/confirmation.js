// Temporal confirmation of one class, with the constants of firenet_tf/tracking.
import { CONFIRMATION } from "./settings.js";

/** Confirms a class once it is detected in enough of the frames in a sliding window. */
export class ConfirmationWindow {
  #frames = [];

  /** Records whether the class `isDetected` at `timeS`. Returns whether the window, with this frame, confirms it. */
  addFrame(timeS, isDetected) {
    this.#slideWindow(timeS, isDetected);
    if (!isDetected) return false;
    const positiveFrames = this.#frames.filter((frame) => frame.isDetected);
    const hasEnoughFrames = positiveFrames.length >= Math.max(CONFIRMATION.minFrames, this.#frames.length / 2);
    return hasEnoughFrames && timeS - positiveFrames[0].timeS >= CONFIRMATION.minSpanS;
  }

  /** Whether the class was detected within the window. */
  get hasDetection() {
    return this.#frames.some((frame) => frame.isDetected);
  }

  /** The window starts at a detection, so earlier negative frames do not count against it. */
  #slideWindow(timeS, isDetected) {
    if (!isDetected && !this.hasDetection) {
      this.#frames = [];
      return;
    }
    this.#frames.push({ timeS, isDetected });
    while (this.#frames.length > CONFIRMATION.windowFrames && timeS - this.#frames[0].timeS > CONFIRMATION.windowS) {
      this.#frames.shift();
    }
  }
}
