import { processWide } from '../../../platform/src/internal.js';

/** The sockets that `protectClients` has held and that never opened. Whatever ended their requests, nothing was sent. */
export const unopenedSockets = processWide('unopened-sockets', () => new WeakSet<object>());
