import { nodeGlobal } from '../../../platform/src/internal.js';

/** Under Jest, the app has a `Promise` of its own beside Node's. */
export const promiseClasses = (): PromiseConstructor[] => [...new Set([Promise, nodeGlobal.Promise])];
