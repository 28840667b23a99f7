// What the other packages may use beside the public names. It is no entry, and changes freely.
export { incidentsFeature } from './incidents.feature.js';
