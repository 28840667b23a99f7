// A client makes its channel just after an earlier app's was collected, as between two test files.
import { channel } from 'node:diagnostics_channel';
import { setTimeout as sleep } from 'node:timers/promises';
import { createPolicy } from 'nestjs-breakwater/core';

createPolicy({ retry: {} }).dispose();
await sleep(20);
globalThis.gc!();
const clients = channel('tracing:node-redis:command:start');
await sleep(20);
createPolicy({ retry: {} });
process.send?.({ isHeard: clients.hasSubscribers }, () => process.disconnect());
