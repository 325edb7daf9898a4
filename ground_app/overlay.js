// Draws detections as translucent masks with opaque borders, in the colors of firenet_tf/imaging/drawing.py.
import { createElement } from "./dom.js";
import { LABEL_COLORS } from "./settings.js";

const BORDER_PX = 3;
const BORDER_ALPHA = 255;
const FILL_ALPHA = 60;
const MARKER_RADIUS_PX = 18;
const MAX_CANVAS_SIZE_PX = 560;

/** Returns, for each of `targetLength` pixels, the first of its two source pixels and the weight of the second. */
function computeSamplePoints(sourceLength, targetLength) {
  return Array.from({ length: targetLength }, (_, pixel) => {
    const coordinate = Math.min(Math.max(((pixel + 0.5) * sourceLength) / targetLength - 0.5, 0), sourceLength - 1);
    const index = Math.min(Math.floor(coordinate), sourceLength - 2);
    return [index, coordinate - index];
  });
}

/** Resizes a detection's probability map to `width` × `height` and thresholds it. Returns 0s and 1s, row by row. */
export function computeMask({ probabilityMap, mapSize, maskThreshold }, width, height) {
  const mask = new Uint8Array(width * height);
  const interpolatedRow = new Float32Array(mapSize);
  const columnSamples = computeSamplePoints(mapSize, width);
  computeSamplePoints(mapSize, height).forEach(([row, rowWeight], y) => {
    for (let column = 0; column < mapSize; column++) {
      const index = row * mapSize + column;
      interpolatedRow[column] = probabilityMap[index] * (1 - rowWeight) + probabilityMap[index + mapSize] * rowWeight;
    }
    for (let x = 0; x < width; x++) {
      const [column, columnWeight] = columnSamples[x];
      const probability = interpolatedRow[column] * (1 - columnWeight) + interpolatedRow[column + 1] * columnWeight;
      mask[y * width + x] = probability > maskThreshold;
    }
  });
  return mask;
}

/** Resizes `canvas` to `width` × `height`, which clears it, and draws `detections` with the first on top. */
export function drawOverlay(canvas, detections, width, height) {
  Object.assign(canvas, { width, height });
  if (!detections.length) return;
  const image = new ImageData(width, height);
  const packedPixels = new Uint32Array(image.data.buffer);
  const rowOffset = BORDER_PX * width;
  for (const detection of [...detections].reverse()) {
    const mask = computeMask(detection, width, height);
    const [red, green, blue] = LABEL_COLORS[detection.label];
    const packedColor = red | (green << 8) | (blue << 16);
    for (let index = 0; index < mask.length; index++) {
      if (!mask[index]) continue;
      const isInterior =
        mask[index - BORDER_PX] && mask[index + BORDER_PX] && mask[index - rowOffset] && mask[index + rowOffset];
      packedPixels[index] = packedColor | ((isInterior ? FILL_ALPHA : BORDER_ALPHA) << 24);
    }
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
  for (const detection of detections) circleSmallRegions(canvas, detection);
}

/** Draws a circle around each of a detection's regions that is too small to notice on `canvas`. */
function circleSmallRegions(canvas, { label, regions }) {
  const context = canvas.getContext("2d");
  Object.assign(context, { strokeStyle: `rgb(${LABEL_COLORS[label]})`, lineWidth: BORDER_PX });
  for (const { x, y, width, height } of regions) {
    if (Math.max(width * canvas.width, height * canvas.height) > 2 * MARKER_RADIUS_PX) continue;
    context.beginPath();
    context.arc((x + width / 2) * canvas.width, (y + height / 2) * canvas.height, MARKER_RADIUS_PX, 0, 2 * Math.PI);
    context.stroke();
  }
}

/** Returns `[width, height]`, scaled down so that neither exceeds `maxSizePx`. */
export function fitSize(width, height, maxSizePx = MAX_CANVAS_SIZE_PX) {
  const scale = Math.min(1, maxSizePx / Math.max(width, height));
  return [width, height].map((length) => Math.max(1, Math.round(length * scale)));
}

/** Returns a new canvas with the analyzed `bitmap` under its `detections`. */
export function createSnapshot({ bitmap, detections }) {
  const [width, height] = fitSize(bitmap.width, bitmap.height);
  const snapshot = createElement("canvas");
  drawOverlay(snapshot, detections, width, height);
  const context = snapshot.getContext("2d");
  context.globalCompositeOperation = "destination-over";
  context.drawImage(bitmap, 0, 0, width, height);
  return snapshot;
}
