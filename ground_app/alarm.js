// The alarm: a siren, vibration and a flashing status bar, until the user silences it.
import { getElement } from "./dom.js";

const SIREN_INTERVAL_MS = 800;
const SIREN_DURATION_S = 0.7;
const SWEEP_DURATION_S = 0.6;
const SWEEP_START_HZ = 900;
const SWEEP_END_HZ = 2800;
const VIBRATION_MS = 500;

let audioContext = null;
let intervalId = null;

/** Call this from a user gesture, since browsers allow audio only after one. */
export function unlockAudio() {
  if (navigator.audioSession) navigator.audioSession.type = "playback"; // Overrides an iPhone's silent switch.
  audioContext ??= new AudioContext();
  audioContext.resume();
}

export const isAlarmActive = () => intervalId !== null;

export function startAlarm() {
  if (isAlarmActive()) return;
  intervalId = setInterval(playSiren, SIREN_INTERVAL_MS);
  renderAlarm();
  playSiren();
}

export function stopAlarm() {
  clearInterval(intervalId);
  intervalId = null;
  renderAlarm();
}

function renderAlarm() {
  document.body.classList.toggle("ringing", isAlarmActive());
  getElement("silence").hidden = !isAlarmActive();
}

function playSiren() {
  navigator.vibrate?.(VIBRATION_MS);
  if (audioContext?.state !== "running") {
    unlockAudio();
    return;
  }
  const oscillator = new OscillatorNode(audioContext, { type: "square", frequency: SWEEP_START_HZ });
  oscillator.frequency.linearRampToValueAtTime(SWEEP_END_HZ, audioContext.currentTime + SWEEP_DURATION_S);
  oscillator.connect(audioContext.destination);
  oscillator.start();
  oscillator.stop(audioContext.currentTime + SIREN_DURATION_S);
}
