// A port of firenet_tf/imaging/resize.py, with OpenCV's fixed-point rounding. A canvas's own filter differs by one or
// two intensity levels, which is enough to change the mask of faint smoke.
//
// An image is `{ data, width, height }`: 8-bit values row by row, with one channel, or four of which alpha is unused.
"use strict";

const WEIGHT_SCALE = 2048; // OpenCV's INTER_RESIZE_COEF_SCALE.

const clamp = (value, min, max) => Math.min(Math.max(value, min), max);

const countChannels = ({ data, width, height }) => data.length / (width * height);

function createImage(width, height, channelCount) {
  return { data: new Uint8ClampedArray(width * height * channelCount), width, height };
}

/** Returns a copy of the part of `image` within the box `{ x, y, width, height }`. */
function cropImage(image, { x, y, width, height }) {
  const channelCount = countChannels(image);
  const crop = createImage(width, height, channelCount);
  for (let row = 0; row < height; row++) {
    const offset = ((y + row) * image.width + x) * channelCount;
    crop.data.set(image.data.subarray(offset, offset + width * channelCount), row * width * channelCount);
  }
  return crop;
}

/** Resizes `image` to `width` × `height`, in bilinear steps that at most halve it. */
function resizeImage(image, width, height = width) {
  while (image.width !== width || image.height !== height) {
    image = resizeBilinear(image, Math.max(width, (image.width + 1) >> 1), Math.max(height, (image.height + 1) >> 1));
  }
  return image;
}

/** Returns, for each of `targetLength` pixels, its two source pixels and the fixed-point weight of the second. */
function computeFilterTaps(sourceLength, targetLength) {
  return Array.from({ length: targetLength }, (_, pixel) => {
    const coordinate = Math.fround(((pixel + 0.5) * sourceLength) / targetLength - 0.5);
    const first = Math.floor(coordinate);
    const weight = Math.round((coordinate - first) * WEIGHT_SCALE);
    return { first: Math.max(first, 0), second: Math.min(first + 1, sourceLength - 1), weight };
  });
}

function resizeBilinear(image, width, height) {
  const source = image.data;
  const channelCount = countChannels(image);
  const colorCount = Math.min(channelCount, 3);
  const rowStride = channelCount * image.width;
  const resized = createImage(width, height, channelCount);
  const target = resized.data;
  const columnTaps = computeFilterTaps(image.width, width);
  let targetOffset = 0;
  for (const { first: top, second: bottom, weight: bottomWeight } of computeFilterTaps(image.height, height)) {
    const topWeight = WEIGHT_SCALE - bottomWeight;
    for (const { first, second, weight: rightWeight } of columnTaps) {
      const leftWeight = WEIGHT_SCALE - rightWeight;
      const left = first * channelCount;
      const right = second * channelCount;
      for (let channel = 0; channel < colorCount; channel++) {
        const topRow = top * rowStride + channel;
        const bottomRow = bottom * rowStride + channel;
        const upper = (source[topRow + left] * leftWeight + source[topRow + right] * rightWeight) >> 4;
        const lower = (source[bottomRow + left] * leftWeight + source[bottomRow + right] * rightWeight) >> 4;
        target[targetOffset + channel] = (((topWeight * upper) >> 16) + ((bottomWeight * lower) >> 16) + 2) >> 2;
      }
      targetOffset += channelCount;
    }
  }
  return resized;
}
