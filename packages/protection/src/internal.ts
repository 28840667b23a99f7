// What the other packages may use beside the public names. It is no entry, and changes freely.
export { protectionFeature } from './protection.feature.js';
