// What the other packages may use beside the public names. It is no entry, and changes freely.
export type { ServerKind } from './adapter/client-adapter.js';
export { ClientProtection } from './client-protection.js';
export { protectionFeature } from './protection.feature.js';
