import type { Socket } from 'node:net';
import { read } from '../../../platform/src/internal.js';
import {
  IOREDIS,
  type IoredisCommand,
  isPlainRead,
  onOutcome,
  type Watch,
} from '../../../watchers/src/internal.js';
import type { ClientAdapter, ClientCall, Protection, Target } from '../adapter/client-adapter.js';
import { awaitReply } from './await-reply.js';
import { type IoredisClient, targetOf } from './ioredis-client.js';
import { PrimaryFinder } from './primary-finder.js';
import { RedisSession } from './redis-session.js';

interface Connection {
  readonly session: RedisSession;
  readonly finder: PrimaryFinder;
  target: Target | undefined;
  /** The socket for which `target` was found. */
  socket: Socket | undefined;
}

/**
 * A command passes again when it leaves the offline queue or is sent again, in whatever async context.
 * A WeakSet that gains an entry for each command would slow the garbage collector.
 */
const FOLLOWED = Symbol('followed');

type Begin = (target: Target) => ClientCall | undefined;

/** ioredis reconnects and sends again by itself. It needs an end to a frozen read, and a way off a replica. */
export const ioredisAdapter: ClientAdapter = (protection) => {
  const commands = new Commands(protection);
  const beforeSending =
    (note: (client: IoredisClient, command: IoredisCommand, watch: Watch) => void) =>
    (exports: unknown, watch: Watch): void =>
      watch.wrap<IoredisClient>(
        read(exports, 'default', 'prototype'),
        'sendCommand',
        (client, args, send) => {
          note(client, args[0] as IoredisCommand, watch);
          return send.apply(client, args);
        },
      );
  return {
    name: 'ioredis',
    start: (watch) => watch.onStop(() => commands.stop()),
    files: [
      { ...IOREDIS, path: /^built\/Redis\.js$/, watch: beforeSending((...call) => commands.follow(...call)) },
      {
        ...IOREDIS,
        path: /^built\/cluster\/index\.js$/,
        watch: beforeSending((...call) => commands.rememberCaller(...call)),
      },
      {
        ...IOREDIS,
        path: /^built\/autoPipelining\.js$/,
        watch: (exports, watch) =>
          watch.wrap(exports, 'executeWithAutoPipelining', (self, args, execute) =>
            commands.followAutoPipelined(args, execute.apply(self, args)),
          ),
      },
    ],
  };
};

class Commands {
  private readonly connections = new WeakMap<IoredisClient, Connection>();
  /** A cluster may hand a command to a node later, in another async context. `null` if it has no single caller. */
  private readonly callers = new WeakMap<IoredisCommand, Begin | null>();
  private readonly moving = new Set<PrimaryFinder>();

  constructor(private readonly protection: Protection) {}

  rememberCaller(cluster: IoredisClient, command: IoredisCommand, { context }: Watch): void {
    if (this.callers.has(command)) return;
    const begin: Begin = (target) => this.protection.begin(target);
    this.callers.set(command, mayBeAutoPipelined(cluster, command) ? null : context.bind(begin));
  }

  follow(client: IoredisClient, command: IoredisCommand & { [FOLLOWED]?: true }, watch: Watch): void {
    const { session, finder, target } = this.connectionOf(client);
    if (client.status === 'ready') finder.hasState ||= setsState(command);
    if (command[FOLLOWED]) return;
    command[FOLLOWED] = true;
    const isRead = session.send(command.name) && !mayBeAutoPipelined(client, command);
    if (!target) return;

    const begin = this.callers.get(command);
    const call = begin === undefined ? this.protection.begin(target) : begin?.(target);
    // As with ioredis's own `commandTimeout`, the command stays in its queue, and its late reply is dropped.
    const endWait = isRead ? call?.wait('read', (error) => command.reject(error)) : undefined;
    onOutcome(command, (error) => {
      endWait?.();
      const isErrorReply = read(error, 'name') === 'ReplyError';
      if (!error || isErrorReply) this.protection.noteAnswer(target);
      if (isErrorReply && finder.canMove && call?.dropsConnection(error, session)) this.move(finder, watch);
      finder.reconnectIfIdle();
    });
  }

  /** Such a command may wait unsent behind another caller's, so its wait begins at the app's call. */
  followAutoPipelined(args: unknown[], reply: unknown): unknown {
    const [client, , name, , callback] = args as [IoredisClient, unknown, string, unknown, unknown];
    if (callback || client.isCluster) return reply;
    const { session, target } = this.connectionOf(client);
    const isRead = !session.isInTransaction && isPlainRead(name.toLowerCase());
    return target ? awaitReply(this.protection, target, reply as Promise<unknown>, isRead) : reply;
  }

  stop(): void {
    for (const finder of this.moving) finder.stop();
  }

  private move(finder: PrimaryFinder, { context }: Watch): void {
    this.moving.add(finder);
    void context.hide(() => finder.move()).then(() => this.moving.delete(finder));
  }

  private connectionOf(client: IoredisClient): Connection {
    let connection = this.connections.get(client);
    if (!connection) {
      const session = new RedisSession();
      connection = {
        session,
        finder: new PrimaryFinder(client, session),
        target: undefined,
        socket: undefined,
      };
      this.connections.set(client, connection);
    }
    if (!connection.target || connection.socket !== client.stream) {
      connection.target = targetOf(client);
      connection.socket = client.stream;
    }
    return connection;
  }
}

/** An automatic pipeline carries the commands of many callers, in the async context of one of them. */
function mayBeAutoPipelined({ options }: IoredisClient, command: IoredisCommand): boolean {
  return options.enableAutoPipelining === true && read(command, 'pipelineIndex') !== undefined;
}

function setsState({ name, args }: IoredisCommand): boolean {
  return (
    /^(auth|hello)$/i.test(name) || (/^client$/i.test(name) && /^(tracking|reply)$/i.test(String(args[0])))
  );
}
