import type { Cluster, Redis } from 'ioredis';
import type { Group, JobOutcome, ParkedCounts, Rank, StoredJob } from '../../durable/src/internal.js';
import { type BullJob, jobIdOf } from './bull-job.js';
import { despiteSilence } from './bull-log.js';
import { GROUP_SCRIPTS } from './group-scripts.js';

const GROUPS_PER_SWEEP = 500;
const MAX_DEAD_JOBS_READ = 5_000;

type Argument = string | number;
type Script = keyof typeof GROUP_SCRIPTS;
type Commands = Record<Script, (...args: Argument[]) => Promise<unknown>>;

const argumentsOf = (jobId: string, group: Group, priority: Rank): Argument[] => [
  jobId,
  group.name,
  group.limit,
  Number(group.isOrdered),
  group.rank,
  priority,
];

/** The slots and lines of a BullMQ queue's groups. */
export class BullGroups {
  private sweepCursor = '0';

  constructor(
    private readonly client: Redis | Cluster,
    /** What each of the queue's keys begins with. */
    private readonly prefix: string,
  ) {
    for (const [name, lua] of Object.entries(GROUP_SCRIPTS))
      client.defineCommand(name, { lua, numberOfKeys: 1 });
  }

  /** Stores a job that is due now. One with no group needs no slot. */
  async add(job: StoredJob, group: Group | undefined, priority: Rank): Promise<void> {
    const jobId = jobIdOf(job.ticket);
    const fields = [job.name, JSON.stringify(job), Date.now()];
    if (group) await this.run('breakwaterAdd', ...argumentsOf(jobId, group, priority), ...fields);
    else await this.run('breakwaterAddReady', jobId, priority, ...fields);
  }

  /** BullMQ makes a job ready after a delay, a stall or a retry, and knows nothing of slots. Returns false if the job must not run. */
  async enter(job: BullJob, group: Group, priority: Rank, token: string, lockMs: number): Promise<boolean> {
    // Only a slot can have made such a job ready.
    if (job.attemptsStarted === 1 && !job.opts.delay) return true;
    const args = [...argumentsOf(job.id!, group, priority), token, lockMs];
    return (await despiteSilence(() => this.run('breakwaterEnter', ...args))) === 1;
  }

  async leave(job: BullJob, group: Group, token: string): Promise<void> {
    await despiteSilence(() => this.run('breakwaterLeave', job.id!, group.name, token));
  }

  async removeDead(job: BullJob): Promise<void> {
    await this.run('breakwaterRemoveDead', job.id!);
  }

  async finishParked(job: BullJob, outcome: JobOutcome): Promise<void> {
    await this.run('breakwaterFinishParked', job.id!, JSON.stringify(outcome), Date.now());
  }

  /** Checks the next few groups for slots that were not freed, as when a job is removed with BullMQ's own tools. */
  async sweep(): Promise<void> {
    const key = `${this.prefix}groups`;
    const [cursor, groups] = await this.client.sscan(key, this.sweepCursor, 'COUNT', GROUPS_PER_SWEEP);
    this.sweepCursor = cursor;
    if (groups.length > 0) await this.run('breakwaterSweep', ...groups);
  }

  async hasDeadHolder(group: Group): Promise<boolean> {
    return (await this.run('breakwaterHasDeadHolder', group.name)) === 1;
  }

  async countParked(): Promise<ParkedCounts> {
    const [key, limit, blocked] = (await this.run('breakwaterCount', MAX_DEAD_JOBS_READ)) as number[];
    return { worker: 0, key: key!, limit: limit!, 'dead-letter': blocked! };
  }

  private run(script: Script, ...args: Argument[]): Promise<unknown> {
    return (this.client as unknown as Commands)[script](this.prefix, ...args);
  }
}
