// `npm run bench`, or `npm run bench -- PART` for one of the parts below.
import { cpus } from 'node:os';
import { compareCalls } from './calls/compare-calls.js';
import { compareEvents } from './events/compare-events.js';
import { compareFleet } from './fleet/compare-fleet.js';
import { compareImport } from './import-cost.js';
import { compareBullmq, compareJobs } from './jobs/compare-jobs.js';
import { compareKeyedJobs } from './jobs/compare-keyed-jobs.js';
import { measureQueue } from './jobs/measure-queue.js';
import { compareKeys } from './keys/compare-keys.js';
import { compareOrdinaryRoute } from './ordinary-route/compare-ordinary-route.js';
import { compareOutbox } from './outbox/compare-outbox.js';
import { compareRehearsal } from './rehearsal/compare-rehearsal.js';
import { compareRoutes } from './routes/compare-routes.js';
import { compareWatching } from './watchers/compare-watching.js';

const PARTS = {
  calls: compareCalls,
  routes: compareRoutes,
  'ordinary-route': compareOrdinaryRoute,
  watchers: compareWatching,
  keys: compareKeys,
  jobs: compareJobs,
  bullmq: compareBullmq,
  queue: measureQueue,
  'keyed-jobs': compareKeyedJobs,
  outbox: compareOutbox,
  events: compareEvents,
  rehearsal: compareRehearsal,
  fleet: compareFleet,
  import: compareImport,
};
const [chosen] = process.argv.slice(2);
if (chosen && !(chosen in PARTS))
  throw new Error(`There is no part "${chosen}"; choose one of ${Object.keys(PARTS).join(', ')}.`);

console.log(`Node ${process.versions.node}, ${process.arch}, ${cpus().length} cores`);
for (const [name, compare] of Object.entries(PARTS)) if (!chosen || chosen === name) await compare();
