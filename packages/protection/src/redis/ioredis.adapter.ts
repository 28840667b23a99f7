import type { Socket } from 'node:net';
import { read } from '../../../platform/src/internal.js';
import {
  commandTraits,
  IOREDIS,
  type IoredisCommand,
  onOutcome,
  type Watch,
} from '../../../watchers/src/internal.js';
import type { ClientAdapter, Protection, Target } from '../adapter/client-adapter.js';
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

type Track = Protection['track'];

const FOLLOWED = Symbol('followed');
const TRACK = Symbol('track');

/** These are properties, since a WeakMap that gains an entry for each command slows the garbage collector. */
interface Command extends IoredisCommand {
  /** A command passes again when it leaves the offline queue or is sent again, in whatever async context. */
  [FOLLOWED]?: true;
  /** A cluster may hand a command to a node later, in another async context. `null` if it has no single caller. */
  [TRACK]?: Track | null;
}

/** ioredis reconnects and sends again by itself. It needs an end to a frozen read, and a way off a replica. */
export const ioredisAdapter: ClientAdapter = (protection) => {
  const commands = new Commands(protection);
  const prototypeIn = (exports: unknown): unknown => read(exports, 'default', 'prototype');
  return {
    name: 'ioredis',
    start: (watch) => watch.onStop(() => commands.stop()),
    files: [
      {
        ...IOREDIS,
        path: /^built\/Redis\.js$/,
        watch: (exports, watch) =>
          watch.wrap<IoredisClient>(prototypeIn(exports), 'sendCommand', (client, args, send) => {
            commands.follow(client, args[0] as IoredisCommand, watch);
            return Reflect.apply(send, client, args);
          }),
      },
      {
        ...IOREDIS,
        path: /^built\/cluster\/index\.js$/,
        watch: (exports, watch) =>
          watch.wrap<IoredisClient>(prototypeIn(exports), 'sendCommand', (cluster, args, send) => {
            commands.rememberCaller(cluster, args[0] as IoredisCommand, watch);
            return send.apply(cluster, args);
          }),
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
  private readonly moving = new Set<PrimaryFinder>();

  constructor(private readonly protection: Protection) {}

  rememberCaller(cluster: IoredisClient, command: Command, { context }: Watch): void {
    if (command[TRACK] !== undefined) return;
    const track: Track = (target, cut) => this.protection.track(target, cut);
    command[TRACK] = mayBeAutoPipelined(cluster, command) ? null : context.bind(track);
  }

  follow(client: IoredisClient, command: Command, watch: Watch): void {
    const { session, finder, target } = this.connectionOf(client);
    const traits = commandTraits.get(command.name);
    if (client.status === 'ready' && setsState(traits.name, command.args)) finder.hasState = true;
    if (command[FOLLOWED]) return;
    command[FOLLOWED] = true;
    const isRead = session.send(traits) && !mayBeAutoPipelined(client, command);
    if (!target) return;

    // As with ioredis's own `commandTimeout`, a cut command stays in its queue, and its late reply is dropped.
    const cut = isRead ? (error: unknown): void => command.reject(error) : undefined;
    const track = command[TRACK];
    const sent = track === undefined ? this.protection.track(target, cut) : track?.(target, cut);
    onOutcome(command, (error) => {
      sent?.end();
      const isErrorReply = !!error && read(error, 'name') === 'ReplyError';
      if (!error || isErrorReply) this.protection.noteAnswer(target);
      if (isErrorReply && finder.canMove && sent?.call?.dropsConnection(error, session))
        this.move(finder, watch);
      finder.reconnectIfIdle();
    });
  }

  /** Such a command may wait unsent behind another caller's, so its wait begins at the app's call. */
  followAutoPipelined(args: unknown[], reply: unknown): unknown {
    const [client, , name, , callback] = args as [IoredisClient, unknown, string, unknown, unknown];
    if (callback || client.isCluster) return reply;
    const { session, target } = this.connectionOf(client);
    const isRead = !session.isInTransaction && commandTraits.get(name).isPlainRead;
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

function setsState(name: string, args: readonly unknown[]): boolean {
  return name === 'client'
    ? /^(tracking|reply)$/i.test(String(args[0]))
    : name === 'auth' || name === 'hello';
}
