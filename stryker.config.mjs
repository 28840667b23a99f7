// Each part runs against its own tests only, since loading the others for every mutant takes hours.
/** @type {Record<string, [folder: string, files: string]>} */
const PARTS = {
  ledger: ['ledger/src/record', '*'],
  retry: ['core/src/policies/retry', '{backoff,pause,retries,retry-budget,retry-rules,retry.interceptor}'],
  breaker: [
    'core/src/policies/circuit-breaker',
    '{call-window,circuit,circuit-breaker.interceptor,open-time,phases,streak}',
  ],
};
const part = process.env.PART ?? '';
if (!(part in PARTS)) throw new Error(`Set PART to one of ${Object.keys(PARTS).join(', ')}.`);
const [folder, files] = PARTS[part];

export default {
  testRunner: 'jest',
  testRunnerNodeArgs: ['--experimental-vm-modules', '--disable-warning=ExperimentalWarning'],
  jest: {
    configFile: 'jest.config.ts',
    enableFindRelatedTests: false,
    config: { roots: ['<rootDir>/packages'], testMatch: [`**/${folder}/*.spec.ts`] },
  },
  mutate: [`packages/${folder}/${files}.ts`, '!**/*.spec.ts'],
  ignorePatterns: ['build', 'dist', 'docs'],
  tempDirName: 'build/stryker',
  reporters: ['clear-text', 'progress-append-only'],
  clearTextReporter: { reportTests: false, logTests: false, allowColor: false },
  incremental: true,
  incrementalFile: `build/mutation-${part}.json`,
  thresholds: { break: 85 },
};
