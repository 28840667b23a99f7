// What the other packages may use beside the public names. It is no entry, and changes freely.
export { ClientProtection } from './client-protection.js';
export { protectionFeature } from './protection.feature.js';
export { isProtectable } from './server-kinds.js';
