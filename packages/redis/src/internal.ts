// What the other packages may use beside the public names. It is no entry, and changes freely.
export { OwnConnection } from './connection/own-connection.js';
export { SilentConnectionError } from './connection/silence-watch.js';
export { whyItForgets } from './durability.js';
