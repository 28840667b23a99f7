import { subscribe } from 'node:diagnostics_channel';
import { runCLI } from 'jest';

const CHECK_EVERY_MS = 50;
export const HANGS = 'The test does not end';

/** The time that this process has worked or been idle. It leaves out the wait for a CPU, so a busy machine does not add to it. */
function ownTimeMs() {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1_000 + performance.eventLoopUtilization().idle;
}

const pathTo = (node) => (node.parent ? [...pathTo(node.parent), node] : []);
const nodesUnder = (block) => [block, ...(block.children ?? []).flatMap(nodesUnder)];

/** Specs that Jest has loaded once, and whose tests can be run one at a time, any number of times. */
export class LoadedTests {
  /** By an id that is unique and stays the same between runs. */
  byId = new Map();
  #circus;
  #deadline = Infinity;

  static load({ files, skip }) {
    const argv = {
      runInBand: true,
      silent: true,
      reporters: [],
      roots: ['<rootDir>/scripts/mutation'],
      testMatch: ['**/load-specs.mjs'],
      // Part of the cache's path. By default it is derived from the project's folder.
      id: 'mutation',
      transform: JSON.stringify({ '\\.c?ts$': '<rootDir>/scripts/mutation/transform.mjs' }),
      globals: JSON.stringify({ mutationSpecs: files }),
    };
    return new Promise((resolve, reject) => {
      subscribe('mutation:specs-loaded', (circus) => resolve(new LoadedTests(circus, skip)));
      // Jest ends only if a spec cannot be loaded.
      runCLI(argv, ['.']).then(
        ({ results }) => reject(new Error(results.testResults[0]?.failureMessage)),
        reject,
      );
    });
  }

  constructor(circus, skip) {
    this.#circus = circus;
    for (const node of nodesUnder(circus.state.rootDescribeBlock)) {
      for (const hook of node.hooks ?? []) hook.fn = this.#withDeadline(hook.fn);
      if (node.type !== 'test') continue;
      const path = pathTo(node);
      const [file, ...titles] = path.map(({ name }) => name);
      const name = titles.join(' ');
      if (path.some(({ mode }) => mode === 'skip') || (skip && new RegExp(skip).test(name))) continue;
      node.fn = this.#withDeadline(node.fn);
      let id = `${file} ${name}`;
      while (this.byId.has(id)) id += ' (again)';
      this.byId.set(id, { file, name, node });
    }
  }

  /** The global object that the specs and the source see. */
  get global() {
    return this.#circus.global;
  }

  get isOverdue() {
    return ownTimeMs() > this.#deadline;
  }

  /** Runs one test with its hooks. */
  async run(id, limitMs = Infinity) {
    const { node } = this.byId.get(id);
    for (const step of pathTo(node)) step.parent.children = [step];
    Object.assign(node, { errors: [], status: null, invocations: 0 });
    Object.assign(this.#circus.state, { unhandledErrors: [] });
    const startedAt = ownTimeMs();
    this.#deadline = startedAt + limitMs;
    const { testResults, unhandledErrors } = await this.#circus.run();
    this.#deadline = Infinity;
    return { failure: testResults[0].errors[0] ?? unhandledErrors[0], ms: ownTimeMs() - startedAt };
  }

  #withDeadline(work) {
    return async () => {
      let timer;
      const overdue = new Promise((_, reject) => {
        timer = setInterval(() => this.isOverdue && reject(new Error(HANGS)), CHECK_EVERY_MS);
      });
      try {
        await Promise.race([work(), overdue]);
      } finally {
        clearInterval(timer);
      }
    };
  }
}
