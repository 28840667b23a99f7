import type { Cluster, Redis } from 'ioredis';
import { PendingWork, read } from '../../../platform/src/internal.js';

/** A script's keys, and then its other arguments. */
export type ScriptArguments = (string | number)[];

export interface Script {
  readonly name: string;
  readonly lua: string;
  readonly numberOfKeys: number;
  /** Whether it may be sent again when its connection closed before the reply came. */
  readonly isRepeatable: boolean;
}

const CHECK_PERMIT = `if table.remove(ARGV) ~= '1' then return redis.error_reply('WITHDRAWN The connection was lost, so the command was not run again') end
`;

/**
 * The last argument of each script. It lets us withdraw commands that ioredis holds and would send after it has
 * reconnected: ioredis keeps a buffer by reference, so such a command carries what the buffer says by then.
 */
class Permit {
  argument = Buffer.from('1');

  /** Withdraws the commands given so far. Later ones are permitted. */
  withdraw(): void {
    this.argument.write('0');
    this.argument = Buffer.from('1');
  }
}

/** Runs scripts on one client, and decides which of them the client may send again. */
export class ScriptRunner {
  private readonly permits = { repeatable: new Permit(), once: new Permit() };
  private readonly unanswered = new PendingWork();
  /** The functions that reject the callers of the unanswered scripts. */
  private readonly rejecters = new Set<(error: unknown) => void>();

  constructor(private readonly client: Redis | Cluster) {
    for (const event of ['close', '-node']) client.on(event, () => this.permits.once.withdraw());
  }

  get isWaiting(): boolean {
    return this.rejecters.size > 0;
  }

  run({ name, lua, numberOfKeys, isRepeatable }: Script, args: ScriptArguments): Promise<unknown> {
    const { client, permits } = this;
    const result = new Promise((resolve, reject) => {
      if (!(name in client)) client.defineCommand(name, { lua: CHECK_PERMIT + lua, numberOfKeys });
      const command = read(client, name) as (...args: unknown[]) => Promise<unknown>;
      const permit = isRepeatable ? permits.repeatable : permits.once;
      const reply = command.call(client, ...args, permit.argument);
      this.rejecters.add(reject);
      void reply.then(resolve, reject).then(() => this.rejecters.delete(reject));
    });
    return this.unanswered.add(result);
  }

  drain(maxWaitMs: number): Promise<void> {
    return this.unanswered.drain(maxWaitMs);
  }

  /** Fails the scripts that are waiting. If the client sent them later, they could overwrite what has happened since. */
  abandon(error: Error): void {
    for (const permit of Object.values(this.permits)) permit.withdraw();
    for (const reject of this.rejecters) reject(error);
    this.rejecters.clear();
  }
}
