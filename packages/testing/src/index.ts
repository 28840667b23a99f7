export { forceCircuit, skipBackoff } from './controls.js';
export { type EventRecording, recordEvents } from './record-events.js';
