// Decodes a photo file, and reads its capture time and position.
import "./vendor/exif-reader.js";
import { parsePosition } from "./position.js";

const MAX_PHOTO_PIXELS = 120e6;
const MAX_PHOTO_MB = 100;
const JPEG_MARKER_PREFIX = 0xff;
const START_OF_IMAGE = 0xd8;
const END_OF_IMAGE = 0xd9;
const START_OF_SCAN = 0xda;

/** Resolves to the ImageBitmap of `file`, or to null if the file is too large, truncated or not an image. */
export async function decodePhoto(file) {
  if (file.size >= MAX_PHOTO_MB * 1e6) return null;
  if (isTruncatedJpeg(new Uint8Array(await file.arrayBuffer()))) return null;
  const bitmap = await createImageBitmap(file, { colorSpaceConversion: "none" }).catch(() => null);
  return bitmap && bitmap.width * bitmap.height <= MAX_PHOTO_PIXELS ? bitmap : null;
}

/** Resolves to `{ time, photo_position }` from the EXIF of `file`, as a sighting stores them. Each is null if unknown. */
export async function readPhotoOrigin(file) {
  const loadTags = async () => ExifReader.load(await file.arrayBuffer(), { expanded: true });
  const { exif, gps } = await loadTags().catch(() => ({})); // It throws for a format without metadata.
  const localTime = exif?.DateTimeOriginal?.description?.replace(/^(\d{4}):(\d\d):(\d\d) /, "$1-$2-$3T") ?? "";
  const utcOffset = exif?.OffsetTimeOriginal?.description ?? "";
  const isValidTime = (text) => /^\d{4}-/.test(text) && !Number.isNaN(Date.parse(text));
  const hasFix = gps?.Latitude || gps?.Longitude; // A camera without a fix writes 0, 0.
  return {
    time: [localTime + utcOffset, localTime].find(isValidTime) ?? null,
    photo_position: hasFix ? parsePosition(gps.Latitude, gps.Longitude) : null,
  };
}

/** Returns whether `bytes` is a JPEG with no end marker after its first scan. Browsers decode one without an error. */
function isTruncatedJpeg(bytes) {
  if (bytes[0] !== JPEG_MARKER_PREFIX || bytes[1] !== START_OF_IMAGE) return false;
  // Skip the header segments, since an EXIF thumbnail has an end marker of its own.
  let offset = 2;
  while (offset < bytes.length && bytes[offset + 1] !== START_OF_SCAN) {
    const isFillByte = bytes[offset + 1] === JPEG_MARKER_PREFIX;
    offset += isFillByte ? 1 : 2 + 256 * bytes[offset + 2] + bytes[offset + 3];
  }
  do {
    offset = bytes.indexOf(JPEG_MARKER_PREFIX, offset + 1);
  } while (offset >= 0 && bytes[offset + 1] !== END_OF_IMAGE);
  return offset < 0;
}
