import type { Cluster, Redis } from 'ioredis';
import type { JobLog } from '../../durable/src/internal.js';
import { SilentConnectionError } from '../../redis/src/internal.js';

/** KEYS: the job, its log. ARGV: the line. */
const APPEND = `if redis.call('EXISTS', KEYS[1]) == 1 then return redis.call('RPUSH', KEYS[2], ARGV[1]) end`;
/** KEYS: the job's lock, its log. ARGV: the lock's token, the lines. */
const APPEND_IF_HELD = `if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('RPUSH', KEYS[2], unpack(ARGV, 2)) end`;
/** KEYS: the log. ARGV: the first index. */
const READ = `return { redis.call('LLEN', KEYS[1]), redis.call('LRANGE', KEYS[1], ARGV[1], -1) }`;

/**
 * A BullMQ job's log, with one command for each read or write. A worker that gave up on a write would leave finished
 * work in doubt, so these commands outlast a silent connection.
 */
export class BullLog implements JobLog {
  private readonly key: string;
  private hasAppended = false;

  constructor(
    private readonly client: Redis | Cluster,
    private readonly jobKey: string,
  ) {
    this.key = `${jobKey}:logs`;
  }

  async append(line: string): Promise<number> {
    // A log goes with its job, so adding to one that exists needs no script.
    const length =
      (this.hasAppended && (await despiteSilence(() => this.client.rpushx(this.key, line)))) ||
      (await despiteSilence(() => this.client.eval(APPEND, 2, this.jobKey, this.key, line)));
    if (typeof length !== 'number') throw new Error('The job has been removed');
    this.hasAppended = true;
    return length;
  }

  async appendIfHeld(token: string, lines: readonly string[]): Promise<number | undefined> {
    const length = await despiteSilence(() =>
      this.client.eval(APPEND_IF_HELD, 2, `${this.jobKey}:lock`, this.key, token, ...lines),
    );
    return typeof length === 'number' ? length : undefined;
  }

  async readFrom(index: number): ReturnType<JobLog['readFrom']> {
    if (index === 0) {
      const lines = await despiteSilence(() => this.client.lrange(this.key, 0, -1));
      return { lines, length: lines.length };
    }
    const [length, lines] = (await despiteSilence(() => this.client.eval(READ, 1, this.key, index))) as [
      number,
      string[],
    ];
    return { lines, length };
  }
}

/** Sends a command again on the connection that replaces a silent one. Only for commands that may run twice. */
export function despiteSilence<Answer>(command: () => Promise<Answer>): Promise<Answer> {
  return command().catch((error: unknown) => {
    if (error instanceof SilentConnectionError) return despiteSilence(command);
    throw error;
  });
}
