import { exists, hasFlag } from '@ioredis/commands';
import { read } from '../../errors/verdict/thrown-value.js';
import { DriverCall } from '../ledger/driver-call.js';
import type { Ledger } from '../ledger/ledger.js';
import { prototypesOf } from './drivers.js';
import { follow, type Watcher, wrap } from './watcher.js';

/** They change nothing, or the same thing however often they are sent. */
const HARMLESS = new Set(
  `ping echo info time select auth hello client cluster command readonly quit multi exec discard watch unwatch script
  subscribe psubscribe ssubscribe unsubscribe punsubscribe sunsubscribe wait asking sentinel role
  setex psetex mset hset hmset getex expire pexpire expireat pexpireat persist del unlink`.split(/\s+/),
);

/** `options` follow the value of a SET. node-redis shows each as "?", so that there only an expiry is known by its length. */
function isWrite(name: string, options: readonly unknown[]): boolean {
  if (name !== 'set') return !HARMLESS.has(name) && !(exists(name) && hasFlag(name, 'readonly'));
  if (options.includes('?')) return options.length !== 2;
  return options.some((option) => typeof option === 'string' && /^(nx|get)$/i.test(option));
}

function enter(ledger: Ledger, command: string, args: readonly unknown[]): DriverCall {
  const name = command.toLowerCase();
  const seen = exists(name) ? `a Redis ${name.toUpperCase()}` : 'a Redis command';
  return new DriverCall(ledger, seen, isWrite(name, args.slice(2)));
}

interface IoredisCommand {
  readonly name: string;
  readonly args: readonly unknown[];
  resolve(result: unknown): void;
  reject(error: unknown): void;
}

/** ioredis 5 has no channel, so `sendCommand` is wrapped. */
export const ioredisWatcher: Watcher = {
  name: 'ioredis',
  start(context) {
    /** A command comes by again when it leaves the offline queue, in whatever context. */
    const seen = new WeakSet<object>();
    /** By client, what waits in a MULTI for its EXEC. */
    const queued = new WeakMap<object, DriverCall[]>();

    const watch = (client: object, command: IoredisCommand): void => {
      const ledger = seen.has(command) ? undefined : context.ledger();
      seen.add(command);
      const entry = ledger && enter(ledger, command.name, command.args);
      const endsMulti = /^(exec|discard)$/i.test(command.name);
      if (!entry && !endsMulti) return;
      onOutcome(command, (error, result) => {
        if (endsMulti) {
          // EXEC gives null when a watched key has changed, and then nothing was run.
          const wasDropped = !error && (result === null || /^discard$/i.test(command.name));
          for (const waiting of queued.get(client) ?? [])
            if (wasDropped) waiting.end();
            else waiting.finish(error);
          queued.delete(client);
        }
        const isQueued =
          read(result, 'length') === 6 || typeof result === 'string' ? String(result) === 'QUEUED' : false;
        if (entry && isQueued) queued.set(client, appended(queued.get(client), entry));
        else entry?.finish(error);
      });
    };

    return prototypesOf('ioredis', 'default', 'Cluster').map((prototype) =>
      wrap<object>(prototype, 'sendCommand', (client, args, sendCommand) => {
        watch(client, args[0] as IoredisCommand);
        return sendCommand.apply(client, args);
      }),
    );
  },
};

function appended<Item>(items: Item[] = [], item: Item): Item[] {
  items.push(item);
  return items;
}

/** Listening on its promise would hide a rejection that the app does not handle. */
function onOutcome(command: IoredisCommand, listener: (error: unknown, result?: unknown) => void): void {
  const [resolve, reject] = [command.resolve.bind(command), command.reject.bind(command)];
  command.resolve = (result) => {
    listener(undefined, result);
    resolve(result);
  };
  command.reject = (error) => {
    listener(error);
    reject(error);
  };
}

interface NodeRedisTrace {
  readonly command?: string;
  readonly args?: readonly unknown[];
  readonly batchMode?: string;
  readonly error?: unknown;
}

export const nodeRedisWatcher: Watcher = {
  name: 'node-redis',
  start(context) {
    const begin = (trace: NodeRedisTrace): (() => void) | undefined => {
      const ledger = context.ledger();
      const { command, args = [], batchMode } = trace;
      // A pipeline's commands are told one by one, but a transaction's are not.
      if (!ledger || (!command && batchMode !== 'MULTI')) return undefined;
      const entry = command
        ? enter(ledger, command, args.slice(1))
        : new DriverCall(ledger, 'a Redis MULTI', true);
      return () => entry.finish(trace.error);
    };
    return [...follow('node-redis:command', begin), ...follow('node-redis:batch', begin)];
  },
};
