// Loaded only by an app that limits or sheds requests.
export { Shedder } from './shedder.js';
export { addressKey } from './address-key.js';
export { keepOnlyIfFailed } from './failures-only.js';
