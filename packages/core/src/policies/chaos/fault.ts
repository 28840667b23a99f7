import { createHash, randomUUID } from 'node:crypto';
import { InfrastructureException } from '../../../../errors/src/index.js';
import { Step } from '../../../../ledger/src/internal.js';
import { Flag, followSignal, startTimer } from '../../../../platform/src/internal.js';
import type { Attempt } from '../../call/attempt.js';
import type { Work } from '../../call/work.js';
import type { ParsedFault } from './fault.options.js';

/** One fault, while it lasts. */
export class Fault {
  readonly ended = new Flag();
  private readonly seed: number | string;
  private draws = 0;

  constructor(
    readonly name: string,
    private readonly settings: ParsedFault,
  ) {
    this.seed = settings.seed ?? randomUUID();
  }

  /** Whether the fault applies to the next attempt. */
  hits(): boolean {
    const draw =
      createHash('sha256').update(`${this.seed} ${this.draws++}`).digest().readUInt32BE() / 2 ** 32;
    return draw < (this.settings.rate ?? 1);
  }

  /** Puts the fault before the method, where it counts as the method's own. */
  afflict(attempt: Attempt): void {
    const { work } = attempt;
    const run: Work['run'] = (running) => this.inject(running).then(() => work.run(running));
    attempt.work = { self: work.self, args: work.args, run };
  }

  /** Resolves if the method is to run after all. */
  private async inject(attempt: Attempt): Promise<void> {
    const { error, latency, hang } = this.settings;
    if (hang || latency) {
      const wait = new Step(attempt.ledger, { seen: 'an injected delay' }, 'wait');
      await this.stall(attempt.signal, hang ? undefined : latency);
      wait.end();
    }
    if (attempt.aborted) throw attempt.aborted.reason;
    if (error === true)
      throw new InfrastructureException(
        'SERVICE_UNAVAILABLE',
        `A fault was injected into the policy "${this.name}"`,
      );
    if (error) throw typeof error === 'function' ? (error as () => unknown)() : error;
  }

  private stall(signal: AbortSignal, ms: number | undefined): Promise<void> {
    if (this.ended.raised || signal.aborted) return Promise.resolve();
    return new Promise((resolve) => {
      const done = (): void => resolve(stops.forEach((stop) => stop?.()));
      const stops = [
        followSignal(signal, done),
        this.ended.watch(done),
        ms === undefined ? undefined : startTimer(ms, done),
      ];
    });
  }
}
