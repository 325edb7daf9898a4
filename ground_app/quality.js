// A port of firenet_tf/imaging/quality.py, which explains each rule. Its constants are in constants.js.
"use strict";

const BLANK_CAUSE = "the image is blank (one uniform color), or the lens is covered";

/**
 * Returns why an image shows no scene, or null if it shows one. `modelInput` is its copy at the model's input size.
 * `source` is `{ width, height, readBox(box) }`, so that full-resolution pixels are read only if a rule needs them.
 */
function diagnoseImage(source, modelInput) {
  if (Math.min(source.width, source.height) < MIN_IMAGE_PX) {
    return `the image is too small: it has a side under ${MIN_IMAGE_PX} px`;
  }
  let thumbnail = resizeImage(modelInput, THUMBNAIL_PX);
  const margins = findBarMargins(thumbnail);
  const contentBox = computeContentBox(source, margins);
  if (margins.x || margins.y) {
    modelInput = cropImage(modelInput, computeContentBox(modelInput, margins));
    thumbnail = resizeImage(modelInput, THUMBNAIL_PX);
  }
  const samples = applyMedianFilter(thumbnail, 5, 4);
  const sortedPlanes = RGB_CHANNELS.map((channel) => extractPlane(samples, channel).sort());
  const decileSize = Math.floor(sortedPlanes[0].length / 10);
  const low = sortedPlanes.map((plane) => plane[decileSize]);
  const high = sortedPlanes.map((plane) => plane.at(-1 - decileSize));
  const range = Math.max(...RGB_CHANNELS.map((channel) => high[channel] - low[channel]));
  if (range <= MAX_NOISE_RANGE_LEVELS && Math.min(...low) > MAX_BLACK_LEVEL && isNoise(source, contentBox)) {
    return "the image is only noise, as from a lost video link";
  }
  const cause = diagnoseColors(samples, low, high, range);
  if (!cause || hasTexture(thumbnail, cause === BLANK_CAUSE ? MIN_BLANK_DETAIL_LEVELS : MIN_DETAIL_LEVELS)) return null;
  const image = source.readBox(contentBox);
  const resized = resizeImage(modelInput.height >= OBJECT_SEARCH_PX ? modelInput : image, OBJECT_SEARCH_PX);
  const searchImage = inpaintWhiteText(resized, sortedPlanes.map(computeMedian));
  const background = applyMedianFilter(resizeImage(searchImage, THUMBNAIL_PX), BACKGROUND_KERNEL_PX);
  return hasObject(searchImage, background) || hasFlame(image, background) ? null : cause;
}

/** Returns the size `{ x, y }` of the symmetric black bars of `thumbnail`, in its pixels. Both are 0 without bars. */
function findBarMargins(thumbnail) {
  const noMargins = { x: 0, y: 0 };
  const isContent = (index) => Math.max(...getPixel(thumbnail, index)) > MAX_BAR_LEVEL;
  if (isContent(0)) return noMargins;
  const indices = [...Array(THUMBNAIL_PX ** 2).keys()].filter(isContent);
  if (!indices.length) return noMargins;
  const columns = indices.map((index) => index % THUMBNAIL_PX);
  const x = Math.min(...columns);
  const y = Math.floor(indices[0] / THUMBNAIL_PX);
  const width = Math.max(...columns) + 1 - x;
  const height = Math.floor(indices.at(-1) / THUMBNAIL_PX) + 1 - y;
  const isCentered = Math.abs(2 * x + width - THUMBNAIL_PX) <= 1 && Math.abs(2 * y + height - THUMBNAIL_PX) <= 1;
  if (!isCentered || x > 0 === y > 0 || Math.min(width, height) < THUMBNAIL_PX / 4) return noMargins;
  return { x: x && x + 1, y: y && y + 1 };
}

/** Returns the box of an image of `width` × `height` that remains inside `margins`. */
function computeContentBox({ width, height }, margins) {
  const toImagePx = (thumbnailPx, lengthPx) => Math.floor((thumbnailPx * lengthPx) / THUMBNAIL_PX);
  const x = toImagePx(margins.x, width);
  const y = toImagePx(margins.y, height);
  const right = toImagePx(THUMBNAIL_PX - margins.x, width);
  const bottom = toImagePx(THUMBNAIL_PX - margins.y, height);
  return { x, y, width: right - x, height: bottom - y };
}

function isNoise(source, contentBox) {
  const width = Math.min(contentBox.width, NOISE_CROP_PX);
  const height = Math.min(contentBox.height, NOISE_CROP_PX);
  const x = contentBox.x + ((contentBox.width - width) >> 1);
  const y = contentBox.y + ((contentBox.height - height) >> 1);
  const center = source.readBox({ x, y, width, height });
  const planes = RGB_CHANNELS.map((channel) => extractPlane(center, channel));
  const computeMean = (values) => values.reduce((total, value) => total + value, 0) / values.length;
  const meanColor = planes.map(computeMean);
  const deviations = new Float32Array(planes[1]).map((level) => level - meanColor[1]);
  const variance = computeMean(deviations.map((deviation) => deviation ** 2));
  if (variance < MIN_NOISE_STD_LEVELS ** 2 || height <= NOISE_LAG_PX) return false;
  const products = deviations.subarray(NOISE_LAG_PX * width).map((deviation, index) => deviation * deviations[index]);
  const isUncorrelated = Math.abs(computeMean(products)) < MAX_NOISE_CORRELATION * variance;
  return isUncorrelated && Math.max(...meanColor) - Math.min(...meanColor) <= MIN_DETAIL_LEVELS;
}

function diagnoseColors(samples, low, high, range) {
  if (Math.max(...high) <= MAX_BLACK_LEVEL) return "the lens is covered, or the image is black";
  if (Math.min(...low) >= MIN_SATURATED_LEVEL) return "the image is saturated (overexposed to white)";
  if (range <= MAX_BLANK_RANGE_LEVELS) return BLANK_CAUSE;
  const pixels = Array.from({ length: samples.width * samples.height }, (_, index) => getPixel(samples, index));
  const isRed = ([red, green, blue]) => red >= MIN_FINGER_RED_RATIO * Math.max(green, blue);
  const redOrBlackCount = pixels.filter((pixel) => isRed(pixel) || pixel[0] <= MAX_BLACK_LEVEL).length;
  const isFinger = redOrBlackCount >= pixels.length - Math.floor(pixels.length / 10) && pixels.some(isRed);
  return isFinger ? "the lens is covered (a red blur, as from a finger)" : null;
}

function hasTexture(thumbnail, minDetailLevels) {
  const difference = computeGrayDifference(thumbnail, applyMedianFilter(thumbnail, BACKGROUND_KERNEL_PX));
  return difference.filter((level) => level >= minDetailLevels).length / difference.length > MAX_DETAIL_FRACTION;
}

function inpaintWhiteText(image, backgroundColor) {
  if (Math.min(...backgroundColor) >= MIN_TEXT_LEVEL - MIN_FLAME_CONTRAST_LEVELS) return image;
  const planes = RGB_CHANNELS.map((channel) => extractPlane(image, channel));
  const isWhite = planes[0].map((red, index) => Math.min(red, planes[1][index], planes[2][index]) >= MIN_TEXT_LEVEL);
  if (!isWhite.includes(1)) return image;
  const weights = reduceWindows(isWhite, 7, Math.max).map((isText) => 1 - isText);
  const [kernelPx] = TEXT_FILL_SIZE;
  const weightSums = sumWindows(weights, kernelPx);
  const inpainted = { ...image, data: image.data.slice() };
  planes.forEach((plane, channel) => {
    const levelSums = sumWindows(plane.map((level, index) => level * weights[index]), kernelPx);
    weights.forEach((weight, index) => {
      if (!weight) inpainted.data[4 * index + channel] = levelSums[index] / (weightSums[index] + 1e-6 * kernelPx ** 2);
    });
  });
  return inpainted;
}

function hasObject(image, background) {
  const grayDifference = computeGrayDifference(image, resizeImage(background, OBJECT_SEARCH_PX));
  const difference = sumWindows(grayDifference, 2).map(averageFourLevels);
  const localMaxima = reduceWindows(difference, MIN_OBJECT_PX, Math.max);
  const isInterior = (coordinate) => coordinate >= DISPLAY_MARGIN_PX && coordinate < image.width - DISPLAY_MARGIN_PX;
  return reduceWindows(difference, MIN_OBJECT_PX, Math.min).some((localMinimum, index) => {
    const isSolid = localMinimum >= MIN_OBJECT_LEVELS && localMinimum >= localMaxima[index] >> 1;
    return isSolid && isInterior(index % image.width) && isInterior(Math.floor(index / image.width));
  });
}

function hasFlame({ data, width, height }, background) {
  const planes = RGB_CHANNELS.map((channel) => extractPlane(background, channel));
  const [backgroundRed, backgroundGreen, backgroundBlue] = planes.map(computeMedian);
  const minRedLevel = backgroundRed + MIN_FLAME_CONTRAST_LEVELS;
  const minYellowLevels = backgroundGreen - backgroundBlue + MIN_FLAME_YELLOW_LEVELS;
  const minGreenLevel = Math.max(...planes[1]) + MIN_FLAME_YELLOW_LEVELS;
  const stride = 4 * width;
  const smooth = (offset) =>
    averageFourLevels(data[offset] + data[offset - 4] + data[offset - stride] + data[offset - stride - 4]);
  for (let y = 1; y < height; y++) {
    for (let offset = y * stride + 4; offset < (y + 1) * stride; offset += 4) {
      const red = smooth(offset);
      if (red <= minRedLevel) continue;
      const green = smooth(offset + 1);
      const blue = smooth(offset + 2);
      const isFlameColored = green - blue >= minYellowLevels && red >= green && blue < MAX_FLAME_BLUE_RATIO * red;
      if (isFlameColored && green >= minGreenLevel) return true;
    }
  }
  return false;
}
