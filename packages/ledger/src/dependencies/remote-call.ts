import type { Socket } from 'node:net';
import { isObject, read, readText, sharedKey } from '../../../platform/src/internal.js';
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
  /** Its path, text or key. */
  readonly detail?: unknown;
  /** What it has in common with the other calls of its transaction, if it is in one. */
  readonly transaction?: object | undefined;
  hasIdempotencyKey?(): boolean;
  /** Where the app asked for it, if the stack no longer shows that. */
  readonly place?: string | undefined;
  /** For a call that is told of only at its end. */
  readonly startedAt?: number;
}

/** Is given the error, `false` if the call was declined, or nothing. */
export type EndCall = (error: unknown) => void;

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
  const name = typeof host === 'string' && host !== '' ? host.toLowerCase() : 'localhost';
  if (name.startsWith('/') || !Number(port)) return 'a local socket';
  return `${name.includes(':') && !name.startsWith('[') ? `[${name}]` : name}:${Number(port)}`;
}

export function addressOfUrl(text: string, usualPort = text.startsWith('https:') ? 443 : 80): string {
  const url = text.includes('://') ? text : `host://${text}`;
  if (!URL.canParse(url)) return toHostAndPort(undefined, undefined);
  const { hostname, port } = new URL(url);
  return toHostAndPort(hostname, port || usualPort);
}

/** A gRPC channel's target, less the scheme of its resolver. */
export const hostInGrpcTarget = (target: string): string =>
  target.replace(/^(dns|ipv[46]):(\/\/[^/]*\/|\/)?/, '');

const ADDRESS = Symbol.for(sharedKey('address'));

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
  /^(localhost|127\.[\d.]+|\[::1\]|\[::ffff:127\.[\d.]+\]):\d+$/.test(address);

export const portOf = (address: string): number => Number(address.slice(address.lastIndexOf(':') + 1));
