// Connected components of a probability map, as in firenet_tf/inference/postprocessing.py. A map is a one-channel
// image of probabilities multiplied by QUANTIZATION_SCALE.
"use strict";

const quantizeThreshold = (threshold) => Math.floor(threshold * QUANTIZATION_SCALE);

/** Returns the map of one `channel` of a model's flat, square output `probabilities`. */
function quantizeChannel(probabilities, channel) {
  const size = Math.sqrt(probabilities.length / LABELS.length);
  const map = createImage(size, size, 1);
  for (let index = 0; index < map.data.length; index++) {
    map.data[index] = probabilities[index * LABELS.length + channel] * QUANTIZATION_SCALE;
  }
  return map;
}

/** Returns the highest value of `map` at `indices`. */
const findPeak = (map, indices) => indices.reduce((peak, index) => Math.max(peak, map.data[index]), 0);

/**
 * Sets `isVisited` at each pixel above `quantizedThreshold` that is 8-connected to `seedIndex`. Returns their
 * `memberIndices`, and their `bounds` with a margin of one pixel.
 */
function floodFill({ data, width, height }, quantizedThreshold, seedIndex, isVisited) {
  const memberIndices = [seedIndex];
  isVisited[seedIndex] = 1;
  let left = width;
  let top = height;
  let right = 0;
  let bottom = 0;
  for (const index of memberIndices) {
    const column = index % width;
    const row = (index - column) / width;
    for (let y = Math.max(row - 1, 0); y <= Math.min(row + 1, height - 1); y++) {
      top = Math.min(top, y);
      bottom = Math.max(bottom, y);
      for (let x = Math.max(column - 1, 0); x <= Math.min(column + 1, width - 1); x++) {
        left = Math.min(left, x);
        right = Math.max(right, x);
        const neighborIndex = y * width + x;
        if (data[neighborIndex] > quantizedThreshold && !isVisited[neighborIndex]) {
          isVisited[neighborIndex] = 1;
          memberIndices.push(neighborIndex);
        }
      }
    }
  }
  return { memberIndices, bounds: { x: left, y: top, width: right - left + 1, height: bottom - top + 1 } };
}

/**
 * Returns the components of `map` above `maskThreshold` whose peak probability reaches `minPeak`, in OpenCV's order.
 * Each has the fields that `floodFill` returns, `quantizedPeak`, and `map`: the part within its bounds, with every other
 * component set to 0.
 */
function findComponents(map, maskThreshold, minPeak) {
  const quantizedThreshold = quantizeThreshold(maskThreshold);
  const quantizedMinPeak = Math.min(minPeak * QUANTIZATION_SCALE, QUANTIZATION_SCALE - 1);
  const isVisited = new Uint8Array(map.data.length);
  const components = [];
  for (let seedIndex = 0; seedIndex < map.data.length; seedIndex++) {
    if (map.data[seedIndex] <= quantizedThreshold || isVisited[seedIndex]) continue;
    const { memberIndices, bounds } = floodFill(map, quantizedThreshold, seedIndex, isVisited);
    const quantizedPeak = findPeak(map, memberIndices);
    if (quantizedPeak < quantizedMinPeak) continue;
    const componentMap = cropImage(map, bounds);
    componentMap.data = componentMap.data.map((value) => (value > quantizedThreshold ? 0 : value));
    for (const index of memberIndices) {
      const row = Math.floor(index / map.width) - bounds.y;
      componentMap.data[row * bounds.width + (index % map.width) - bounds.x] = map.data[index];
    }
    components.push({ memberIndices, bounds, quantizedPeak, map: componentMap });
  }
  return components.reverse();
}
