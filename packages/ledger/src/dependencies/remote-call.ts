import type { Socket } from 'node:net';
import {
  addressInUrl,
  formatAddress,
  isObject,
  read,
  readText,
  sharedKey,
  splitAddress,
} from '../../../platform/src/internal.js';
import type { Statement } from '../transactions/statement.js';

/** A system that a client calls. */
export interface Remote {
  /** Such as `'postgres'`, or `'tcp'` if no watcher knows its client. */
  readonly kind: string;
  /** `host:port`. */
  readonly address: string;
  /** The driver ends a call that takes too long. */
  readonly hasOwnTimeout?: boolean;
}

/** One call, as a watcher sees it begin. Only a rehearsal reads its detail, transaction and key. */
export interface RemoteCall {
  readonly remote: Remote;
  readonly statement: Statement;
  /** The path, SQL text or key. */
  readonly detail?: unknown;
  /** The object that all calls of one transaction share. */
  readonly transaction?: object | undefined;
  hasIdempotencyKey?(): boolean;
  /** Where the app asked for it, if the stack no longer shows that. */
  readonly place?: string | undefined;
  /** It waits until the dependency has something to give. */
  readonly isBlocking?: boolean;
  /** Set for a call that its client reports only at its end. */
  readonly startedAt?: number;
}

/** Ends a call: with its error, with `false` if the dependency declined it, or with nothing after a success. */
export type EndCall = (error: unknown) => void;

/** A call or a new connection that a watcher saw fail. */
export interface WatchedFailure {
  readonly address: string;
  /** An error, or an HTTP status. */
  readonly error: unknown;
  /** No rollback would undo the call. */
  readonly isWrite: boolean;
  /** The request that made the call, if the failure is told outside its async context. */
  readonly sender?: object | undefined;
}

/** Who makes a call: a guarded method, by its name, or one of these. */
export type Caller = string | typeof UNGUARDED | typeof BACKGROUND | typeof LIBRARY;
/** A request, a message or a job. */
export const UNGUARDED = 0;
/** Code outside all of those, which may be a client's own. */
export const BACKGROUND = 1;
/** Our own store or queue. */
export const LIBRARY = 2;

/** A client that names no host means this one. A local socket's path is not kept. */
export function toHostAndPort(host: unknown, port: unknown): string {
  const name = typeof host === 'string' && host !== '' ? host : 'localhost';
  return name.startsWith('/') || !Number(port) ? 'a local socket' : formatAddress(name, Number(port));
}

export function addressOfUrl(text: string, defaultPort = 80): string {
  const address = addressInUrl(text);
  return toHostAndPort(address?.host, address && (address.port ?? defaultPort));
}

/** A gRPC channel's target, less the scheme of its resolver. */
export const hostInGrpcTarget = (target: string): string =>
  target.replace(/^(dns|ipv[46]):(\/\/[^/]*\/|\/)?/, '');

const ADDRESS = Symbol.for(sharedKey('address'));

/** Where a rehearsal sends a connection to a closed port, this key of its options has those that the client gave. */
export const INTENDED_OPTIONS = Symbol.for(sharedKey('intended-options'));

/** Remembers the name that a socket was asked to connect to. `args` are those of `connect`. */
export function noteAddress(socket: object, args: readonly unknown[]): void {
  const [first, second] = Array.isArray(args[0]) ? (args[0] as unknown[]) : args;
  const [host, port] = isObject(first) ? [read(first, 'host'), read(first, 'port')] : [second, first];
  Reflect.set(socket, ADDRESS, toHostAndPort(host, port));
}

/** Where a socket leads, unless a server accepted it. */
export function addressOfSocket(socket: unknown): string | undefined {
  const asked = readText(socket, ADDRESS) ?? readText(socket, '_parent', ADDRESS);
  if (asked !== undefined || !isObject(socket) || (socket as { server?: unknown }).server) return asked;
  const { remoteAddress, remotePort } = socket as Socket;
  return remotePort ? toHostAndPort(remoteAddress, remotePort) : undefined;
}

export const isLoopback = (address: string): boolean =>
  /^(localhost|::1|(::ffff:)?127\.[\d.]+)$/.test(splitAddress(address).host);
