import { Retry } from 'nestjs-breakwater';
import { startJobsApp } from './jobs-app.js';
import { startContext } from './nest-app.js';
import { startRedis } from './redis.js';

/** Runs work that is not idempotent, and says how often it ran: three times at most. */
export type Repeater = (work: () => Promise<unknown>) => Promise<number>;

class Retrying {
  @Retry({ delay: 5 })
  async run(work: () => Promise<unknown>): Promise<unknown> {
    return work();
  }
}

/** The two things that run a method again by themselves. */
export const REPEATERS: Readonly<Record<string, () => Promise<Repeater>>> = {
  async 'a bare @Retry'() {
    const retrying = (await startContext({ providers: [Retrying] })).app.get(Retrying);
    return async (work) => {
      let runs = 0;
      await retrying.run(() => (runs++, work())).catch(() => undefined);
      return runs;
    };
  },
  async 'the queue'() {
    const jobs = await startJobsApp((await startRedis()).url);
    return async (work) => {
      let runs = 0;
      jobs.payments.behave = () => (++runs === 3 ? work().catch(() => undefined) : work());
      await jobs.reach((await jobs.tools.submit('charge')).ticket);
      return runs;
    };
  },
};
