// `npm run bench`, or `npm run bench -- calls` or `-- routes` or `-- watchers` for one part.
import { cpus } from 'node:os';
import { compareCalls } from './calls/compare-calls.js';
import { compareRoutes } from './routes/compare-routes.js';
import { compareWatching } from './watchers/compare-watching.js';

const PARTS = { calls: compareCalls, routes: compareRoutes, watchers: compareWatching };
const [chosen] = process.argv.slice(2);
if (chosen && !(chosen in PARTS))
  throw new Error(`There is no part "${chosen}"; choose calls, routes or watchers.`);

console.log(`Node ${process.versions.node}, ${process.arch}, ${cpus().length} cores`);
for (const [name, compare] of Object.entries(PARTS)) if (!chosen || chosen === name) await compare();
