/// <reference types="node" />
import { existsSync, readdirSync } from 'node:fs';

/** @type {(folder: string, names: string) => string[]} */
const filesIn = (folder, names) => names.split(' ').map((name) => `packages/${folder}/${name}.ts`);
const everyFileIn = (folder) => readdirSync(`packages/${folder}`).map((name) => `packages/${folder}/${name}`);
const sourceIn = (folder) => everyFileIn(folder).filter((file) => !file.endsWith('.spec.ts'));
const specsIn = (folder) => everyFileIn(folder).filter((file) => file.endsWith('.spec.ts'));

/**
 * The files to mutate, and the quick specs that must notice. `skip` matches the titles of slow tests.
 * @type {Record<string, { source: string[], specs: string[], skip?: RegExp }>}
 */
const PARTS = {
  ledger: { source: sourceIn('ledger/src/record'), specs: specsIn('ledger/src/record') },
  retry: {
    source: filesIn(
      'core/src/policies/retry',
      'backoff pause retries retry-budget retry-rules retry.interceptor',
    ),
    specs: specsIn('core/src/policies/retry'),
  },
  breaker: {
    source: filesIn(
      'core/src/policies/circuit-breaker',
      'call-window circuit circuit-breaker.interceptor open-time phases streak',
    ),
    specs: specsIn('core/src/policies/circuit-breaker'),
  },
  protection: { source: sourceIn('protection/src/rules'), specs: specsIn('protection/src/rules') },
  // What decides whether a step runs, runs again, is in doubt, is undone or is dead.
  durable: {
    source: [
      ...filesIn('durable/src/journal', 'callback journal step-state'),
      ...filesIn('durable/src/steps', 'invoke-method job-definition'),
      ...filesIn('durable/src/plans', 'plan-scheduler queued-plan'),
      ...filesIn('durable/src/dead-letters', 'cause-of-death'),
      ...filesIn('durable/src/worker', 'durable-step-runner job-lease job-run load-job pending-ending'),
      ...filesIn('durable/src/worker', 'revive-dead-job running-calls step-beginning step-endings tries'),
    ],
    specs: [
      ...['journal', 'dead-letters', 'worker'].flatMap((folder) => specsIn(`durable/src/${folder}`)),
      ...filesIn(
        'jobs/src/memory',
        'lost-workers.spec queued-calls.spec queued-methods.spec queued-plans.spec unrunnable-jobs.spec',
      ),
      ...specsIn('tools/src/plan'),
    ],
    skip: /for any graph/,
  },
};

const part = process.env.PART ?? '';
if (!(part in PARTS)) throw new Error(`Set PART to one of ${Object.keys(PARTS).join(', ')}.`);
const { source, specs, skip } = PARTS[part];
const missing = [...source, ...specs].find((file) => !existsSync(file));
if (missing) throw new Error(`The part "${part}" lists ${missing}, which does not exist.`);

export default {
  plugins: ['./scripts/mutation/runner.mjs'],
  testRunner: 'loaded-once',
  testRunnerNodeArgs: ['--experimental-vm-modules', '--disable-warning=ExperimentalWarning'],
  specs: { files: specs, skip: skip?.source },
  mutate: source,
  coverageAnalysis: 'perTest',
  // A mutant in code that runs only at load, such as a constant, would need every module loaded anew.
  ignoreStatic: true,
  // Only a backstop. The runner finds a hang itself, by a clock that a busy machine does not move.
  timeoutMS: 120_000,
  timeoutFactor: 10,
  disableTypeChecks: false,
  warnings: { unknownOptions: false },
  ignorePatterns: ['build', 'dist', 'docs'],
  tempDirName: 'build/stryker',
  reporters: ['clear-text', 'progress-append-only', 'json'],
  clearTextReporter: { reportTests: false, logTests: false, allowColor: false },
  jsonReporter: { fileName: `build/mutation-${part}.json` },
  thresholds: { break: 85 },
};
