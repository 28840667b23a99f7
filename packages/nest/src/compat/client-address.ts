// A WebSocket's upgrade request never passes through Express or Fastify, so it has no `ip` that obeys trust-proxy.
import type { IncomingMessage } from 'node:http';
import { read } from '../../../platform/src/internal.js';

type FastifyRequestClass = new (
  id: string,
  params: object,
  raw: IncomingMessage,
) => { readonly ip?: unknown };

/** The address that the framework's own request would give. */
export function addressOfUpgrade(app: object, upgrade: IncomingMessage): unknown {
  const key = Object.getOwnPropertySymbols(app).find(({ description }) => description === 'fastify.Request');
  if (key) return new (read(app, key) as FastifyRequestClass)('', {}, upgrade).ip;

  const { headers, socket } = upgrade;
  const own = { headers: { value: headers }, socket: { value: socket }, connection: { value: socket } };
  return read(Object.create(read(app, 'request') as object, own), 'ip');
}
