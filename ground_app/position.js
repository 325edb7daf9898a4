// The phone's position, and the distance and bearing between two positions.
import { getElement } from "./dom.js";

const MAX_POSITION_AGE_MS = 120_000;
const EARTH_RADIUS_M = 6_371_009;
const COMPASS_POINTS = ["N", "NE", "E", "SE", "S", "SW", "W", "NW"];

let latestPosition = null;
let watchId = null;

/** Starts or restarts geolocation. Calls `onChange()` after each fix and each error. */
export async function watchPosition(onChange) {
  const notice = getElement("location-notice");
  const handlePosition = (position) => {
    latestPosition = position;
    notice.hidden = true;
    onChange();
  };
  const handleError = (error) => {
    const isDenied = error.code === error.PERMISSION_DENIED;
    notice.textContent = isDenied ? "Location is denied. Allow it, then tap here." : "There is no position fix.";
    notice.hidden = false;
    onChange();
  };
  const restartWatch = () => {
    if (watchId !== null) navigator.geolocation.clearWatch(watchId);
    watchId = navigator.geolocation.watchPosition(handlePosition, handleError, { enableHighAccuracy: true });
  };
  const isFirstCall = watchId === null;
  restartWatch();
  if (!isFirstCall) return;
  // A denial ends the watch. Not every browser reports the permission's change, hence the other two triggers.
  notice.onclick = restartWatch;
  document.addEventListener("visibilitychange", () => document.hidden || restartWatch());
  (await navigator.permissions.query({ name: "geolocation" })).onchange = restartWatch;
}

/** Returns `{ lat, lon }`, or null unless both are numbers of degrees within range. */
export function parsePosition(lat, lon) {
  const isValid = Number.isFinite(lat) && Number.isFinite(lon) && Math.abs(lat) <= 90 && Math.abs(lon) <= 180;
  return isValid ? { lat, lon } : null;
}

/** Returns `{ lat, lon, accuracy_m }`, as a sighting stores it, or null if there is no recent fix. */
export function getPosition() {
  if (!latestPosition || Date.now() - latestPosition.timestamp > MAX_POSITION_AGE_MS) return null;
  const { latitude, longitude, accuracy } = latestPosition.coords;
  return { lat: latitude, lon: longitude, accuracy_m: Math.round(accuracy) };
}

/** Returns the great-circle distance from `origin` to `target`, and the initial bearing from true north (0 to 359). */
export function computeDistanceAndBearing(origin, target) {
  const { sin, cos, atan2, hypot, PI } = Math;
  const toRadians = (degrees) => (degrees * PI) / 180;
  const originLat = toRadians(origin.lat);
  const targetLat = toRadians(target.lat);
  const deltaLon = toRadians(target.lon - origin.lon);
  // The target's unit vector in the origin's east-north-up frame.
  const east = sin(deltaLon) * cos(targetLat);
  const north = cos(originLat) * sin(targetLat) - sin(originLat) * cos(targetLat) * cos(deltaLon);
  const up = sin(originLat) * sin(targetLat) + cos(originLat) * cos(targetLat) * cos(deltaLon);
  return {
    distanceM: EARTH_RADIUS_M * atan2(hypot(east, north), up),
    bearingDeg: Math.round((atan2(east, north) * 180) / PI + 360) % 360,
  };
}

/** Returns a latitude and a longitude with five decimals, which is about 1 m. */
export const formatPosition = ({ lat, lon }) => `${lat.toFixed(5)}, ${lon.toFixed(5)}`;

/** Formats a result of `computeDistanceAndBearing`, as in "499 m, 127° SE". */
export function formatOffset({ distanceM, bearingDeg }) {
  const distanceText = distanceM < 1000 ? `${Math.round(distanceM)} m` : `${(distanceM / 1000).toFixed(1)} km`;
  return `${distanceText}, ${bearingDeg}° ${COMPASS_POINTS[Math.round(bearingDeg / 45) % COMPASS_POINTS.length]}`;
}
