// A port of firenet_tf/inference/tiling.py, and of the merging of maps in first_stage.py.
"use strict";

function countTiles(lengthPx, inputPx) {
  const lengthInTiles = lengthPx / (TILE_DOWNSCALE * inputPx);
  return Math.max(1, Math.ceil((lengthInTiles - TILE_OVERLAP) / (1 - TILE_OVERLAP) - MAX_OVERHANG));
}

/**
 * Resolves to the tiles of the RGBA `image`, or to none if it fits in one. Each has its offset `left` and `top` in the
 * grid's map, that map's `gridWidth` and `gridHeight`, and `probabilities`: the result of `runFirstStage(tileImage)`.
 */
async function segmentTiles(image, inputPx, runFirstStage) {
  const rowCount = countTiles(image.height, inputPx);
  const columnCount = countTiles(image.width, inputPx);
  if (rowCount * columnCount === 1) return [];
  const tileSize = Math.ceil(inputPx / OUTPUT_STRIDE);
  const stride = roundHalfToEven(tileSize * (1 - TILE_OVERLAP));
  const gridWidth = tileSize + (columnCount - 1) * stride;
  const gridHeight = tileSize + (rowCount - 1) * stride;
  const toInputPx = (lengthMapPx) => Math.floor((lengthMapPx * inputPx) / tileSize);
  const resized = resizeImage(image, toInputPx(gridWidth), toInputPx(gridHeight));
  const tiles = [];
  for (let top = 0; top + tileSize <= gridHeight; top += stride) {
    for (let left = 0; left + tileSize <= gridWidth; left += stride) {
      const tileImage = cropImage(resized, { x: toInputPx(left), y: toInputPx(top), width: inputPx, height: inputPx });
      tiles.push({ left, top, gridWidth, gridHeight, probabilities: await runFirstStage(tileImage) });
    }
  }
  return tiles;
}

/** Python's `round`. */
const roundHalfToEven = (value) => (value % 1 === 0.5 ? 2 * Math.round(value / 2) : Math.round(value));

/** Returns the pixelwise maximum of the components of `tiles` and of `globalMap`, which has the grid's size. */
function mergeTileMaps(globalMap, tiles, label, maskThreshold, minPeak) {
  const stitchedMap = createImage(globalMap.width, globalMap.height, 1);
  for (const tile of tiles) {
    const tileMap = quantizeChannel(tile.probabilities, LABELS.indexOf(label));
    for (const { bounds, map } of findComponents(tileMap, maskThreshold, minPeak)) {
      if (label === "smoke" && touchesInteriorEdge(bounds, tile, tileMap.width)) continue;
      map.data.forEach((value, offset) => {
        const row = tile.top + bounds.y + Math.floor(offset / map.width);
        const index = row * stitchedMap.width + tile.left + bounds.x + (offset % map.width);
        stitchedMap.data[index] = Math.max(stitchedMap.data[index], value);
      });
    }
  }
  const remaining = globalMap.data.slice();
  const area = remaining.filter((value) => value > QUANTIZATION_SCALE / 2).length;
  if (label === "fire" && area < MAX_SMALL_FIRE_FRACTION * remaining.length) {
    for (const { memberIndices, quantizedPeak } of findComponents(globalMap, maskThreshold, maskThreshold)) {
      if (findPeak(stitchedMap, memberIndices) < MIN_TILE_PEAK_RATIO * quantizedPeak) continue;
      for (const index of memberIndices) remaining[index] = 0;
    }
  }
  return { ...globalMap, data: remaining.map((value, index) => Math.max(value, stitchedMap.data[index])) };
}

function touchesInteriorEdge({ x, y, width, height }, { left, top, gridWidth, gridHeight }, tileSize) {
  return (
    (y === 0 && top > 0) ||
    (x === 0 && left > 0) ||
    (y + height === tileSize && top + tileSize < gridHeight) ||
    (x + width === tileSize && left + tileSize < gridWidth)
  );
}
