// The main thread's client of worker.js. Requests are serialized, and each has a timeout.
const LOAD_TIMEOUT_MS = 180_000;
const DETECT_TIMEOUT_MS = 20_000;
const PIXELS_PER_TIMEOUT = 2e6; // A larger photo has more tiles, and a proportionally longer timeout.

export class Detector {
  #worker = new Worker("worker.js");
  #requestCount = 0;
  #lastRequest = Promise.resolve();
  #workerError = new Promise((_, reject) => {
    this.#worker.onerror = () => reject(new Error("the worker script failed"));
  });

  /** Loads the model. Resolves to `{ accelerator }`, the name of the backend that runs it. */
  load() {
    return this.#request({}, LOAD_TIMEOUT_MS);
  }

  /**
   * Runs the cascade on `source`, an image or a video element. Resolves to:
   * - `detections`: the result of `runCascade` in cascade.js.
   * - `unusableCause`: why the image-quality check rejected the image, or null.
   * - `checksum`: a checksum of the model's input.
   * - `bitmap`: the analyzed image, which the caller must close.
   */
  async detect(source) {
    const bitmap = await createImageBitmap(source);
    const timeoutMs = DETECT_TIMEOUT_MS * Math.ceil((bitmap.width * bitmap.height) / PIXELS_PER_TIMEOUT);
    return this.#request({ bitmap, isVideoFrame: source instanceof HTMLVideoElement }, timeoutMs);
  }

  #request(message, timeoutMs) {
    const response = this.#lastRequest.then(() =>
      Promise.race([this.#send(message, timeoutMs), this.#workerError]),
    );
    this.#lastRequest = response.catch(() => {}); // The caller handles the error; the queue continues.
    return response;
  }

  #send(message, timeoutMs) {
    const requestId = ++this.#requestCount;
    return new Promise((resolve, reject) => {
      const timeoutError = () => new Error(`the worker did not respond within ${timeoutMs / 1000} s`);
      const timeoutId = setTimeout(() => reject(timeoutError()), timeoutMs);
      this.#worker.onmessage = ({ data }) => {
        if (data.requestId !== requestId) return data.bitmap?.close(); // The reply to a request that timed out.
        clearTimeout(timeoutId);
        if (data.error) reject(new Error(data.error));
        else resolve(data);
      };
      this.#worker.postMessage({ requestId, ...message }, message.bitmap ? [message.bitmap] : []);
    });
  }
}
