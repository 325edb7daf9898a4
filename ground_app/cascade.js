// A port of the cascade in firenet_tf/inference. Connected components of the first stage's probability map are
// candidates, and the second stage verifies each on a crop.
//
// A box is `{ x, y, width, height }` in image pixels. constants.js holds the Python code's constants, and the model's
// INPUT_PX and THRESHOLDS.
"use strict";

const MIN_PROBABILITY = 1 / QUANTIZATION_SCALE;

function computeLogit(probability) {
  const clipped = clamp(probability, MIN_PROBABILITY, 1 - MIN_PROBABILITY);
  return Math.log(clipped / (1 - clipped));
}

/** Returns the square of `cropPx` centered on `box`, shifted and clipped to lie within `imageSize`. */
function computeCropBox(box, cropPx, imageSize) {
  const width = clamp(roundHalfToEven(cropPx), 1, imageSize.width);
  const height = clamp(roundHalfToEven(cropPx), 1, imageSize.height);
  const x = clamp(box.x + ((box.width - width) >> 1), 0, imageSize.width - width);
  const y = clamp(box.y + ((box.height - height) >> 1), 0, imageSize.height - height);
  return { x, y, width, height };
}

/** Returns the candidates of the class `label`, from the full-image pass's `probabilities` and from `tiles`. */
function findCandidates(label, probabilities, tiles, imageSize) {
  const { report, outline, second_stage_weight: secondStageWeight } = THRESHOLDS[label];
  const minPeak = secondStageWeight ? Math.min(report, CANDIDATE_THRESHOLD) : report;
  let globalMap = quantizeChannel(probabilities, LABELS.indexOf(label));
  let mergedMap = globalMap;
  if (tiles.length) {
    globalMap = resizeBilinear(globalMap, tiles[0].gridWidth, tiles[0].gridHeight);
    mergedMap = mergeTileMaps(globalMap, tiles, label, outline, minPeak);
  }
  // Image pixels per map pixel.
  const scaleX = imageSize.width / mergedMap.width;
  const scaleY = imageSize.height / mergedMap.height;
  const scale = Math.max(scaleX, scaleY);
  return findComponents(mergedMap, outline, minPeak).map(({ memberIndices, bounds, quantizedPeak, map }) => {
    const peak = quantizedPeak / QUANTIZATION_SCALE;
    const globalPeak = findPeak(globalMap, memberIndices) / QUANTIZATION_SCALE;
    const tileExposure = tiles.length && Math.log(tiles.length) * (1 - globalPeak);
    const extent = { x: bounds.x * scaleX, y: bounds.y * scaleY, width: map.width * scaleX, height: map.height * scaleY };
    const x = Math.floor(extent.x);
    const y = Math.floor(extent.y);
    const right = Math.min(Math.ceil((bounds.x + bounds.width) * scaleX), imageSize.width);
    const bottom = Math.min(Math.ceil((bounds.y + bounds.height) * scaleY), imageSize.height);
    const box = { x, y, width: right - x, height: bottom - y };
    const cropMapPx = Math.max((CONTEXT_FACTOR * Math.max(box.width, box.height)) / scale, MIN_CROP_MAP_PX);
    const cropBox = computeCropBox(box, cropMapPx * scale, imageSize);
    const isRefinable = cropMapPx <= MAX_REFINED_CROP_MAP_PX;
    const needsVerification = tileExposure > 0 || peak < CONFIDENT_PEAK || isRefinable;
    return { label, map, extent, peak, tileExposure, box, cropBox, isRefinable, needsVerification };
  });
}

/** Returns the second stage's map of a candidate's class, and its peak within the candidate's box. */
function decodeVerification(probabilities, { label, box, cropBox }) {
  const map = quantizeChannel(probabilities, LABELS.indexOf(label));
  const toMapIndex = (offsetPx, lengthPx) => clamp(Math.floor((offsetPx * map.width) / lengthPx), 0, map.width - 1);
  const y = toMapIndex(box.y - cropBox.y, cropBox.height);
  const x = toMapIndex(box.x - cropBox.x, cropBox.width);
  const height = toMapIndex(box.y + box.height - 1 - cropBox.y, cropBox.height) + 1 - y;
  const width = toMapIndex(box.x + box.width - 1 - cropBox.x, cropBox.width) + 1 - x;
  const quantizedPeak = cropImage(map, { x, y, width, height }).data.reduce((peak, value) => Math.max(peak, value));
  return { map, extent: cropBox, peak: quantizedPeak / QUANTIZATION_SCALE };
}

/** Samples `map`, which covers the box `extent`, at the image coordinates `x` and `y`. */
function sampleBilinear({ map: { data, width, height }, extent }, x, y) {
  const column = clamp(((x - extent.x) * width) / extent.width - 0.5, 0, width - 1);
  const row = clamp(((y - extent.y) * height) / extent.height - 0.5, 0, height - 1);
  const left = Math.floor(column);
  const right = Math.ceil(column);
  const top = Math.floor(row);
  const topRow = top * width;
  const bottomRow = Math.ceil(row) * width;
  const upper = data[topRow + left] * (1 - column + left) + data[topRow + right] * (column - left);
  const lower = data[bottomRow + left] * (1 - column + left) + data[bottomRow + right] * (column - left);
  return upper * (1 - row + top) + lower * (row - top);
}

/**
 * Merges the probabilities of `candidate` into the map of `detection`, by pixelwise maximum. They are blended with
 * those of `verification`, unless that is null or would leave the mask empty.
 */
function mergeCandidate(detection, imageSize, candidate, verification) {
  const { probabilityMap, mapSize, maskThreshold } = detection;
  const { x: left, y: top, width, height } = candidate.extent;
  const scaleX = imageSize.width / mapSize;
  const scaleY = imageSize.height / mapSize;
  let peak = 0;
  for (let row = Math.round(top / scaleY); row < Math.round((top + height) / scaleY); row++) {
    for (let column = Math.round(left / scaleX); column < Math.round((left + width) / scaleX); column++) {
      const x = (column + 0.5) * scaleX;
      const y = (row + 0.5) * scaleY;
      let probability = sampleBilinear(candidate, x, y);
      if (verification) {
        // Neighboring components are 0 in the candidate's map, so this keeps them out of the mask.
        if (probability <= maskThreshold / 8) continue;
        probability += REFINEMENT_WEIGHT * (sampleBilinear(verification, x, y) - probability);
      }
      const index = row * mapSize + column;
      probabilityMap[index] = Math.max(probabilityMap[index], probability);
      peak = Math.max(peak, probability);
    }
  }
  if (verification && peak <= maskThreshold) mergeCandidate(detection, imageSize, candidate, null);
}

function createEmptyDetection(label) {
  const maskThreshold = quantizeThreshold(THRESHOLDS[label].outline) + 0.5; // Python rounds the map before comparing.
  const probabilityMap = new Float32Array(INPUT_PX * INPUT_PX);
  return { label, score: 0, regions: [], probabilityMap, mapSize: INPUT_PX, maskThreshold };
}

/** Returns the logit that is compared with the class's `report`. `verification` is null if the second stage did not run. */
function combineLogits({ label, peak, tileExposure }, verification) {
  const { second_stage_weight: secondStageWeight, tile_penalty: tilePenalty } = THRESHOLDS[label];
  let logit = computeLogit(peak);
  if (verification) logit += secondStageWeight * (computeLogit(verification.peak) - logit);
  return logit - tilePenalty * tileExposure;
}

/** Adds `candidate` to its class's entry in the map `detections`, which it creates if necessary. */
function addRegion(detections, imageSize, candidate, verification) {
  const { label, box } = candidate;
  const { slope, offset } = THRESHOLDS[label];
  const detection = detections.get(label) ?? createEmptyDetection(label);
  const score = 1 / (1 + Math.exp(-slope * combineLogits(candidate, verification) - offset));
  const { width, height } = imageSize;
  detection.score = Math.max(detection.score, score);
  detection.regions.push({
    score,
    x: box.x / width,
    y: box.y / height,
    width: box.width / width,
    height: box.height / height,
  });
  mergeCandidate(detection, imageSize, candidate, candidate.isRefinable ? verification : null);
  detections.set(label, detection);
}

/** Returns whether a pixel of the mask of `detection` is in the box of `candidate`, expanded by SMOKE_MARGIN_FRACTION. */
function overlapsExpandedBox({ box }, { probabilityMap, mapSize, maskThreshold }, imageSize) {
  const marginPx = SMOKE_MARGIN_FRACTION * Math.max(imageSize.width, imageSize.height);
  const toMapIndex = (offsetPx, lengthPx) => clamp(Math.round((offsetPx * mapSize) / lengthPx), 0, mapSize);
  const left = toMapIndex(box.x - marginPx, imageSize.width);
  const right = toMapIndex(box.x + box.width + marginPx, imageSize.width);
  const bottom = toMapIndex(box.y + box.height + marginPx, imageSize.height);
  for (let row = toMapIndex(box.y - marginPx, imageSize.height); row < bottom; row++) {
    const values = probabilityMap.subarray(row * mapSize + left, row * mapSize + right);
    if (values.some((value) => value > maskThreshold)) return true;
  }
  return false;
}

/**
 * Resolves to one detection `{ label, score, regions, probabilityMap, mapSize, maskThreshold }` for each class that has
 * a region. Its map is square and spans the image, and its score is that of the class's best region. A region is
 * `{ score, x, y, width, height }`, in fractions of the image's size.
 *
 * `probabilities` is the first stage's output for an image of `imageSize`, and `tiles` the result of `segmentTiles`.
 * `runSecondStage(cropBox)` resolves to the second stage's output; it is null for a model without one.
 */
async function runCascade(probabilities, tiles, imageSize, runSecondStage) {
  const candidates = LABELS.flatMap((label) => findCandidates(label, probabilities, tiles, imageSize));
  // Candidates that need no crop come first, then the others by descending peak.
  candidates.sort((first, second) => first.needsVerification - second.needsVerification || second.peak - first.peak);
  const detections = new Map();
  const rejected = [];
  let cropCount = 0;
  for (const candidate of candidates) {
    const { report, second_stage_weight: secondStageWeight } = THRESHOLDS[candidate.label];
    const cropBudget = (1 + tiles.length) * (detections.size ? CROPS_PER_PASS : MAX_CROPS_PER_PASS);
    let verification = null;
    if (runSecondStage && secondStageWeight > 0 && candidate.needsVerification && cropCount < cropBudget) {
      cropCount++;
      verification = decodeVerification(await runSecondStage(candidate.cropBox), candidate);
    }
    if (combineLogits(candidate, verification) < computeLogit(report)) rejected.push(candidate);
    else addRegion(detections, imageSize, candidate, verification);
  }
  const smoke = detections.get("smoke");
  for (const candidate of rejected) {
    const isFirstStageFlame = candidate.label === "fire" && combineLogits(candidate, null) >= computeLogit(THRESHOLDS.fire.report);
    if (smoke && isFirstStageFlame && overlapsExpandedBox(candidate, smoke, imageSize)) addRegion(detections, imageSize, candidate, null);
  }
  return LABELS.flatMap((label) => detections.get(label) ?? []);
}
