// A test runner for Stryker. Its own runner for Jest loads every module anew for each mutant, which takes
// seconds. This one loads them once, and switches mutants on and off between tests.
import { readFileSync, writeFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { TestStatus } from '@stryker-mutator/api/test-runner';
import { HANGS, LoadedTests } from './loaded-tests.mjs';

/** How long each test takes with no mutant. It is a file, since only one of Stryker's processes measures that. */
const DURATIONS_FILE = 'test-durations.json';
const READS_PER_CHECK = 1_000;

const limitFor = (usualMs) => 1_000 + 3 * usualMs;

class Runner {
  #specs;
  #tests;
  /** The object through which instrumented code reports its coverage and learns which mutant is active. */
  #instrumentation;
  #mutantId;
  #durations;
  /** By test, the latest mutant that it caught. Neighbouring mutants tend to fail the same test. */
  #latestCatch = new Map();
  #mutantsRun = 0;

  constructor({ specs }) {
    this.#specs = specs;
  }

  /** Nothing needs loading anew, since mutants in code that runs only at load are ignored. */
  capabilities() {
    return { reloadEnvironment: true };
  }

  async init() {
    process.env.NODE_ENV = 'test';
    this.#tests = await LoadedTests.load(this.#specs);
    let reads = 0;
    this.#instrumentation = Object.defineProperty((this.#tests.global.__stryker__ ??= {}), 'activeMutant', {
      get: () => {
        // No timer can end a loop that never yields.
        if (++reads % READS_PER_CHECK === 0 && this.#tests.isOverdue) {
          this.#mutantId = undefined;
          throw new Error(HANGS);
        }
        return this.#mutantId;
      },
    });
  }

  async dryRun() {
    const tests = [];
    for (const [id, { file, name }] of this.#tests.byId) {
      this.#instrumentation.currentTestId = id;
      const { failure, ms } = await this.#tests.run(id);
      const status = failure ? TestStatus.Failed : TestStatus.Success;
      tests.push({ id, name, fileName: resolve(file), status, failureMessage: failure, timeSpentMs: ms });
    }
    this.#instrumentation.currentTestId = undefined;
    writeFileSync(
      DURATIONS_FILE,
      JSON.stringify(Object.fromEntries(tests.map((test) => [test.id, test.timeSpentMs]))),
    );
    return { status: 'complete', tests, mutantCoverage: this.#instrumentation.mutantCoverage };
  }

  async mutantRun({ activeMutant, testFilter }) {
    const durations = (this.#durations ??= JSON.parse(readFileSync(DURATIONS_FILE, 'utf8')));
    const latestCatch = (id) => this.#latestCatch.get(id) ?? 0;
    const ids = testFilter.toSorted((a, b) => latestCatch(b) - latestCatch(a) || durations[a] - durations[b]);
    this.#mutantsRun += 1;
    for (const [index, id] of ids.entries()) {
      const failure = await this.#failureCausedBy(activeMutant.id, id, limitFor(durations[id]));
      if (!failure) continue;
      if (failure.includes(HANGS)) return { status: 'timeout', reason: id };
      this.#latestCatch.set(id, this.#mutantsRun);
      return {
        status: 'killed',
        killedBy: [id],
        failureMessage: failure.split('\n')[0],
        nrOfTests: index + 1,
      };
    }
    return { status: 'survived', nrOfTests: ids.length };
  }

  /** A test catches a mutant only if it fails with it, passes without it, and fails with it again. */
  async #failureCausedBy(mutantId, testId, limitMs) {
    if (!(await this.#failureWith(mutantId, testId, limitMs))) return undefined;
    const unrelated = await this.#failureWith(undefined, testId, limitMs);
    // A mutant may have left the process broken. Stryker then tries again in a new one, and at last reports an error.
    if (unrelated) throw new Error(`"${testId}" also fails with no mutant: ${unrelated}`);
    return this.#failureWith(mutantId, testId, limitMs);
  }

  async #failureWith(mutantId, testId, limitMs) {
    this.#mutantId = mutantId;
    const { failure } = await this.#tests.run(testId, limitMs);
    const hasLooped = this.#mutantId !== mutantId;
    this.#mutantId = undefined;
    return hasLooped ? HANGS : failure;
  }
}

export const strykerPlugins = [
  {
    kind: 'TestRunner',
    name: 'loaded-once',
    injectableClass: Object.assign(Runner, { inject: ['options'] }),
  },
];
