// `npm run bench`, or `npm run bench -- calls` or `-- routes` for one half.
import { cpus } from 'node:os';
import { compareCalls } from './calls/compare-calls.js';
import { compareRoutes } from './routes/compare-routes.js';

const PARTS = { calls: compareCalls, routes: compareRoutes };
const [chosen] = process.argv.slice(2);
if (chosen && !(chosen in PARTS)) throw new Error(`There is no part "${chosen}"; choose calls or routes.`);

console.log(`Node ${process.versions.node}, ${process.arch}, ${cpus().length} cores`);
for (const [name, compare] of Object.entries(PARTS)) if (!chosen || chosen === name) await compare();
