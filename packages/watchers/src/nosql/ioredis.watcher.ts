import { classifyFully } from '../../../errors/src/internal.js';
import {
  addressOfSocket,
  type Caller,
  dependencyList,
  type Ledger,
  LIBRARY,
  type Remote,
  toHostAndPort,
} from '../../../ledger/src/internal.js';
import { read } from '../../../platform/src/internal.js';
import { CONNECTING } from '../base/connection-steps.js';
import { markSocket } from '../base/known-sockets.js';
import { reportingThrow, type Outcome, whenSettled } from '../base/outcome.js';
import type { Watch } from '../base/watch.js';
import type { Watcher } from '../base/watcher.js';
import { type CommandTraits, commandTraits, redisCall, RedisCommand } from './redis-commands.js';

interface Client {
  readonly status: string;
  readonly stream?: object;
  readonly isCluster?: boolean;
  readonly options: {
    readonly host?: string;
    readonly port?: number;
    readonly path?: string;
    readonly commandTimeout?: number;
  };
}

export interface IoredisCommand {
  readonly name: string;
  readonly args: readonly unknown[];
  resolve: (result: unknown) => void;
  reject: (error: unknown) => void;
}

export const IOREDIS = { package: 'ioredis', majors: [5, 6] } as const;

/** ioredis 5 has no channel, so `sendCommand` is wrapped. */
export const ioredisWatcher: Watcher = {
  name: 'ioredis',
  files: [
    { ...IOREDIS, path: /^built\/(Redis|cluster\/index)\.js$/, watch: watchClient },
    { ...IOREDIS, path: /^built\/autoPipelining\.js$/, watch: watchAutoPipelining },
  ],
};

function watchClient(exports: unknown, watch: Watch): void {
  const [prototype, commands] = [read(exports, 'default', 'prototype'), watch.stateOf(Commands)];
  watch.wrap<Client>(prototype, 'sendCommand', (client, args, sendCommand) => {
    markSocket(client.stream);
    commands.send(client, args[0] as IoredisCommand);
    return sendCommand.apply(client, args);
  });
  watch.wrapAsStep(prototype, 'connect', CONNECTING, 'connecting');
}

/** The commands of one turn are sent together, in the context of the first. So each is entered at the app's call. */
function watchAutoPipelining(exports: unknown, watch: Watch): void {
  const { context } = watch;
  watch.wrap(exports, 'executeWithAutoPipelining', (self, args, execute) => {
    const [, , name, commandArgs, callback] = args as [
      unknown,
      unknown,
      string,
      unknown[],
      Outcome | undefined,
    ];
    const ledger = context.ledger();
    if (!ledger) return execute.apply(self, args);
    const step = new RedisCommand(ledger, commandTraits.get(name), commandArgs[0]);
    const outcome: Outcome = (error) => step.onResponse(error);
    const given = callback ? args.with(4, context.bind(callback, outcome)) : args;
    const result = reportingThrow(outcome, () => context.hide(() => execute.apply(self, given)));
    return callback ? result : whenSettled(result, outcome);
  });
}

/** What has become of a command, which passes here again when it leaves the offline queue, in whatever context. */
interface Passage {
  mayBeSent: boolean;
  /** It was certainly sent, so passing again is a second call. */
  wasWritten: boolean;
  /** ioredis sends a command again whose answer was lost, and a refusal of that one proves nothing. */
  wasResent: boolean;
}

/** A property, since a WeakMap that gains an entry for each command slows the garbage collector. */
const PASSAGE = Symbol('passage');

class Commands {
  /** By client, what waits in a MULTI for its EXEC. */
  private readonly queued = new WeakMap<Client, RedisCommand[]>();
  /** By socket. A client that has none yet is its own key. */
  private readonly remotes = new WeakMap<object, Remote>();

  constructor(private readonly watch: Watch) {}

  send(client: Client, command: IoredisCommand & { [PASSAGE]?: Passage }): void {
    const { ledger, caller } = this.watch.context.sender();
    const traits = commandTraits.get(command.name);
    const isFirstTime = !command[PASSAGE];
    const passage = (command[PASSAGE] ??= { mayBeSent: false, wasWritten: false, wasResent: false });
    if (isFirstTime || passage.wasWritten) this.recordCall(client, command, traits, caller);
    passage.wasResent = passage.mayBeSent;
    passage.mayBeSent ||=
      client.stream !== undefined && (client.status === 'ready' || client.status === 'connect');
    passage.wasWritten ||= client.status === 'ready';
    if (!isFirstTime) return;

    const isIgnored = !ledger || (ledger.isOnlyForWrites && traits.isPlainRead);
    if (!isIgnored || endsMulti(traits)) this.follow(client, command, traits, passage, ledger);
  }

  private follow(
    client: Client,
    command: IoredisCommand,
    traits: CommandTraits,
    passage: Passage,
    ledger: Ledger | undefined,
  ): void {
    const step = ledger && new RedisCommand(ledger, traits, command.args[0]);
    onOutcome(command, (error, result) => {
      if (endsMulti(traits)) this.endMulti(client, error, result === null || traits.name === 'discard');
      if (!step) return;
      if (error && !passage.mayBeSent && !mayStayQueued(error)) step.finish(error, false);
      else if (error && passage.wasResent) step.finish(error, step.kind === 'write');
      else if (step.kind === 'write' && isQueued(result)) this.enqueue(client, step);
      else step.onResponse(error);
    });
  }

  /** A cluster passes each command on to the client of one node. */
  private recordCall(client: Client, command: IoredisCommand, traits: CommandTraits, caller: Caller): void {
    if (caller === LIBRARY || client.isCluster) return;
    const call = redisCall(this.remoteOf(client), traits, command.args[0]);
    const end = call && dependencyList.recordCall(call, caller);
    if (end) onOutcome(command, end);
  }

  private remoteOf(client: Client): Remote {
    const { stream, options } = client;
    let remote = this.remotes.get(stream ?? client);
    if (!remote) {
      const address = addressOfSocket(stream) ?? toHostAndPort(options.path ?? options.host, options.port);
      remote = { kind: 'redis', address, hasOwnTimeout: !!options.commandTimeout };
      this.remotes.set(stream ?? client, remote);
    }
    return remote;
  }

  private enqueue(client: Client, step: RedisCommand): void {
    const queued = this.queued.get(client) ?? [];
    queued.push(step);
    this.queued.set(client, queued);
  }

  /** EXEC gives null when a watched key has changed, and then nothing was run. */
  private endMulti(client: Client, error: unknown, wasDropped: boolean): void {
    for (const step of this.queued.get(client) ?? [])
      step.finish(error, wasDropped && !error ? false : undefined);
    this.queued.delete(client);
  }
}

const endsMulti = ({ name }: CommandTraits): boolean => name === 'exec' || name === 'discard';

/** A timeout rejects a command and leaves it in the offline queue, which is sent when the client is back. */
const mayStayQueued = (error: unknown): boolean => classifyFully(error).category === 'timeout';

function isQueued(result: unknown): boolean {
  return (typeof result === 'string' || read(result, 'length') === 6) && String(result) === 'QUEUED';
}

/** Listening on its promise would hide a rejection that the app does not handle. */
export function onOutcome(command: IoredisCommand, outcome: Outcome): void {
  const { resolve, reject } = command;
  const onReply = (result: unknown): void => {
    outcome(undefined, result);
    resolve.call(command, result);
  };
  const onError = (error: unknown): void => {
    outcome(error);
    reject.call(command, error);
  };
  // V8 makes a function that is written straight into a property in its old space, which is slow and holds the request.
  command.resolve = onReply;
  command.reject = onError;
}
