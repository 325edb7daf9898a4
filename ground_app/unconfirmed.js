// The detections of a feed that were too brief to confirm.
import { createSnapshot } from "./overlay.js";
import { LABEL_COLORS } from "./settings.js";

/** Keeps the best frame `{ label, score, timeS, snapshot }` of each class. */
export class UnconfirmedDetections {
  /** By label, for detections that are in view and may still be confirmed. */
  #pending = new Map();
  /** By label, for detections that left the view. */
  #expired = new Map();

  /** Records the `result` of `Detector.detect` on the frame at `timeS`, which the FeedState `feed` has already added. */
  addFrame(result, timeS, feed) {
    const isConfirmed = (label) => feed.event?.labels.includes(label);
    for (const [label, detection] of this.#pending) {
      if (isConfirmed(label)) {
        this.#pending.delete(label);
      } else if (!feed.isInView(label)) {
        this.#pending.delete(label);
        if (detection.score > (this.#expired.get(label)?.score ?? 0)) this.#expired.set(label, detection);
      }
    }
    for (const { label, score } of result.detections) {
      if (isConfirmed(label) || score <= (this.#pending.get(label)?.score ?? 0)) continue;
      this.#pending.set(label, { label, score, timeS, snapshot: createSnapshot(result) });
    }
  }

  /** Returns the best frame of the most severe class, or undefined if there is none. */
  getBest() {
    return Object.keys(LABEL_COLORS)
      .flatMap((label) => [this.#expired.get(label), this.#pending.get(label)])
      .find(Boolean);
  }
}
