// The OpenCV filters that quality.js needs. resize.js defines an image.
"use strict";

const RGB_CHANNELS = [0, 1, 2];

/** Returns the `[red, green, blue]` of the pixel at `index`, in row-major order. */
const getPixel = ({ data }, index) => [data[4 * index], data[4 * index + 1], data[4 * index + 2]];

/** Returns the values of one `channel` of an RGBA image. */
function extractPlane({ data, width, height }, channel) {
  const plane = new Uint8Array(width * height);
  for (let index = 0; index < plane.length; index++) plane[index] = data[4 * index + channel];
  return plane;
}

function computeMedian(values) {
  const sorted = values.toSorted();
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/** Returns `cv2.medianBlur(image, kernelPx)`, sampled at the center of each block of `stride` × `stride` pixels. */
function applyMedianFilter({ data, width, height }, kernelPx, stride = 1) {
  const filtered = createImage(width / stride, height / stride, 4);
  const neighbors = new Uint8Array(kernelPx * kernelPx);
  const radius = kernelPx >> 1;
  let targetOffset = 0;
  for (let y = stride >> 1; y < height; y += stride) {
    for (let x = stride >> 1; x < width; x += stride, targetOffset += 4) {
      for (const channel of RGB_CHANNELS) {
        let count = 0;
        for (let row = y - radius; row <= y + radius; row++) {
          for (let column = x - radius; column <= x + radius; column++) {
            neighbors[count++] = data[4 * (clamp(row, 0, height - 1) * width + clamp(column, 0, width - 1)) + channel];
          }
        }
        filtered.data[targetOffset + channel] = neighbors.sort()[count >> 1];
      }
    }
  }
  return filtered;
}

/** Folds each `kernelPx` × `kernelPx` window of the square `plane` with `combine`. Borders are reflected. */
function reduceWindows(plane, kernelPx, combine) {
  const size = Math.sqrt(plane.length);
  const reflect = (index) => (index < size ? Math.abs(index) : 2 * size - 2 - index);
  const reduceRowsAndTranspose = (source) => {
    const target = new Float32Array(source.length);
    for (let y = 0; y < size; y++) {
      for (let x = 0; x < size; x++) {
        const start = x - (kernelPx >> 1);
        let result = source[y * size + reflect(start)];
        for (let step = 1; step < kernelPx; step++) result = combine(result, source[y * size + reflect(start + step)]);
        target[x * size + y] = result;
      }
    }
    return target;
  };
  return reduceRowsAndTranspose(reduceRowsAndTranspose(plane));
}

const sumWindows = (plane, kernelPx) => reduceWindows(plane, kernelPx, (total, value) => total + value);

/** Returns the mean of four 8-bit values from their `sum`, rounded up as `cv2.blur` does for a 2×2 kernel. */
const averageFourLevels = (sum) => (sum + 3) >> 2;

/** Returns the luma of the absolute difference of two RGBA images, with OpenCV's fixed-point weights. */
function computeGrayDifference(first, second) {
  const getDifference = (offset) => Math.abs(first.data[offset] - second.data[offset]);
  return new Uint8Array(first.width * first.height).map((_, index) => {
    const offset = 4 * index;
    const luma = 9798 * getDifference(offset) + 19235 * getDifference(offset + 1) + 3735 * getDifference(offset + 2);
    return (luma + (1 << 14)) >> 15;
  });
}
