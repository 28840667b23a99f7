export type { Incident, Leftover } from './records/incident.js';
