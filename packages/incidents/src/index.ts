export type { Incident, Leftover } from './incident.js';
