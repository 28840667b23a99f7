export { forceCircuit, skipBackoff } from './controls.js';
export { type EventRecording, recordEvents } from './record-events.js';
export * from '../../rehearsal/src/index.js';
