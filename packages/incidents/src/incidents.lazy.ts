export { Incidents } from './incidents.js';
