// `npm run soak`. It fails if anything is left behind; the times are only reported.
import { soak } from './million-calls.js';
import { soakRescheduling } from './rescheduling.js';
import { compareSizes } from './ten-times.js';

await soak();
await soakRescheduling();
await compareSizes();
