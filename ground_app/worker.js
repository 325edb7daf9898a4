// The Web Worker that runs the model, so that inference does not block the main thread. Its client is detector.js.
"use strict";
importScripts("vendor/litert.js", "constants.js", "resize.js", "filters.js", "quality.js");
importScripts("components.js", "tiling.js", "cascade.js");

const MAX_CANVAS_PIXELS = 4096 * 4096; // The limit on an iPhone.
const MIN_GPU_MASK_IOU = 0.9;
const CHECKSUM_STRIDE = 7;
// The size of a ZIP local file header before the file name, and the offsets of its fields.
const ZIP_HEADER_SIZE = 30;
const ZIP_DATA_SIZE_OFFSET = 18;
const ZIP_NAME_LENGTH_OFFSET = 26;
const ZIP_EXTRA_LENGTH_OFFSET = 28;

const canvas = new OffscreenCanvas(1, 1);
const context = canvas.getContext("2d", { willReadFrequently: true });
let firstStage = null;
let secondStage = null;

onmessage = async ({ data: { requestId, bitmap, isVideoFrame } }) => {
  try {
    const result = await (bitmap ? detect(bitmap, isVideoFrame) : loadModels());
    postMessage({ requestId, ...result, bitmap }, bitmap ? [bitmap] : []);
  } catch (error) {
    bitmap?.close();
    postMessage({ requestId, error: String(error?.message ?? error) });
  }
};

/** Loads both stages. Resolves to `{ accelerator }`, the name of the first stage's backend. */
async function loadModels() {
  const response = await fetch("model.tflite");
  if (!response.ok) throw new Error(`model.tflite returned HTTP ${response.status}`);
  const modelBytes = new Uint8Array(await response.arrayBuffer());
  if (!readZipMember(modelBytes, "firenet.json")) {
    throw new Error("model.tflite is truncated, or is not a model that FireNet exported");
  }
  self.Module = { locateFile: (name) => `vendor/${name}` };
  await LiteRT.loadLiteRt("vendor/");
  firstStage = await LiteRT.loadAndCompile(modelBytes, { accelerator: "wasm" });
  const secondStageBytes = readZipMember(modelBytes, "second_stage.tflite");
  if (secondStageBytes) secondStage = await LiteRT.loadAndCompile(secondStageBytes.slice(), { accelerator: "wasm" });
  const gpuModel = await loadGpuModelIfFaster(firstStage).catch(() => null);
  if (!gpuModel) return { accelerator: "WebAssembly" };
  firstStage.delete();
  firstStage = gpuModel;
  return { accelerator: "WebGPU" };
}

/** Returns the member `name` of the uncompressed ZIP archive at the end of `bytes`, or null if there is none. */
function readZipMember(bytes, name) {
  const headerPattern = new RegExp(`PK\\x03\\x04[^]{${ZIP_HEADER_SIZE - 4}}${name}`);
  const headerOffset = new TextDecoder("latin1").decode(bytes).search(headerPattern);
  if (headerOffset < 0) return null;
  const header = new DataView(bytes.buffer, headerOffset);
  const nameLength = header.getUint16(ZIP_NAME_LENGTH_OFFSET, true);
  const extraLength = header.getUint16(ZIP_EXTRA_LENGTH_OFFSET, true);
  const dataOffset = headerOffset + ZIP_HEADER_SIZE + nameLength + extraLength;
  return bytes.subarray(dataOffset, dataOffset + header.getUint32(ZIP_DATA_SIZE_OFFSET, true));
}

/**
 * Resolves to the first stage compiled for WebGPU, or to null unless that is faster than `wasmModel` and agrees with it
 * on a generated image: a mobile GPU can return wrong values without an error.
 */
async function loadGpuModelIfFaster(wasmModel) {
  if (!LiteRT.getWebGpuDevice()) return null;
  // This is the float16 file, since LiteRT.js generates invalid shaders for the int8 one.
  const gpuModel = await LiteRT.loadAndCompile("model_gpu.tflite", { accelerator: "webgpu" });
  const response = await fetch("gpu_test.jpg");
  const input = resizeImage(readPixels(await createImageBitmap(await response.blob())), INPUT_PX);
  const wasmRun = await measureModel(wasmModel, input);
  const gpuRun = await measureModel(gpuModel, input);
  const isAccurate = computeMaskIou(wasmRun.output, gpuRun.output) > MIN_GPU_MASK_IOU;
  if (gpuModel.options.accelerator === "webgpu" && isAccurate && gpuRun.latencyMs < wasmRun.latencyMs) return gpuModel;
  gpuModel.delete();
  return null;
}

/** Resolves to the output and the latency of `model` on `input`, after one warm-up run. */
async function measureModel(model, input) {
  await runModel(model, input);
  const startMs = performance.now();
  const output = await runModel(model, input);
  return { output, latencyMs: performance.now() - startMs };
}

/** Returns the intersection over union of two probability maps thresholded at 0.5, or NaN if both are empty. */
function computeMaskIou(expected, actual) {
  let intersection = 0;
  let union = 0;
  expected.forEach((probability, index) => {
    if (probability > 0.5 && actual[index] > 0.5) intersection++;
    if (probability > 0.5 || actual[index] > 0.5) union++;
  });
  return intersection / union;
}

/** Returns the RGBA image of a box of `bitmap`, by default all of it. It is read in bands that fit in a canvas. */
function readPixels(bitmap, { x = 0, y = 0, width, height } = bitmap) {
  const image = createImage(width, height, 4);
  const bandHeight = Math.min(height, Math.floor(MAX_CANVAS_PIXELS / width));
  for (let top = 0; top < height; top += bandHeight) {
    Object.assign(canvas, { width, height: Math.min(bandHeight, height - top) });
    context.drawImage(bitmap, -x, -y - top);
    image.data.set(context.getImageData(0, 0, width, canvas.height).data, 4 * top * width);
  }
  return image;
}

/** Returns `bitmap` at the model's input size. The canvas resizes it, which is faster but differs from Python. */
function resizeVideoFrame(bitmap) {
  Object.assign(canvas, { width: INPUT_PX, height: INPUT_PX });
  context.imageSmoothingQuality = bitmap.width > 2 * INPUT_PX ? "medium" : "low";
  context.drawImage(bitmap, 0, 0, INPUT_PX, INPUT_PX);
  return context.getImageData(0, 0, INPUT_PX, INPUT_PX);
}

/** Resolves to the flat output of `model` for an RGBA image of its input size. */
async function runModel(model, { data: rgba, width, height }) {
  const rgb = new Float32Array(width * height * 3);
  for (let sourceOffset = 0, targetOffset = 0; sourceOffset < rgba.length; sourceOffset += 4, targetOffset += 3) {
    rgb[targetOffset] = rgba[sourceOffset];
    rgb[targetOffset + 1] = rgba[sourceOffset + 1];
    rgb[targetOffset + 2] = rgba[sourceOffset + 2];
  }
  const inputTensor = new LiteRT.Tensor(rgb, [1, height, width, 3]);
  const [outputTensor] = await model.run(inputTensor).finally(() => inputTensor.delete());
  const output = await outputTensor.data().finally(() => outputTensor.delete());
  if (!output.every(Number.isFinite)) throw new Error("the model's output contains NaN or infinite values");
  return output;
}

/** A live camera never repeats its pixel values exactly, so a repeated checksum of an image means a frozen feed. */
function computeChecksum({ data }) {
  let checksum = 0;
  for (let index = 0; index < data.length; index += CHECKSUM_STRIDE) {
    checksum = (Math.imul(checksum, 31) + data[index]) | 0;
  }
  return checksum;
}

/** `Detector.detect` in detector.js documents the result. Only a photo is tiled. */
async function detect(bitmap, isVideoFrame) {
  const photo = isVideoFrame ? null : readPixels(bitmap);
  const input = photo ? resizeImage(photo, INPUT_PX) : resizeVideoFrame(bitmap);
  const checksum = computeChecksum(input);
  const source = { width: bitmap.width, height: bitmap.height, readBox: (box) => readPixels(bitmap, box) };
  const unusableCause = diagnoseImage(source, input);
  if (unusableCause) return { detections: [], checksum, unusableCause };
  const runFirstStage = (image) => runModel(firstStage, image);
  const probabilities = await runFirstStage(input);
  const tiles = photo ? await segmentTiles(photo, INPUT_PX, runFirstStage) : [];
  const cropPx = secondStage?.getInputDetails()[0].shape[1];
  const runSecondStage = secondStage && ((box) => runModel(secondStage, resizeImage(source.readBox(box), cropPx)));
  return { detections: await runCascade(probabilities, tiles, source, runSecondStage), checksum, unusableCause };
}
