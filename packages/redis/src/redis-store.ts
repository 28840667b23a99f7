import { createHash, randomUUID } from 'node:crypto';
import { type CircuitNotice, ConfigurationError, type Store } from '../../core/src/index.js';
import { keyPrefix, parseOptions, requireVersion, settingsWith } from '../../options/src/internal.js';
import { read } from '../../platform/src/internal.js';
import { defineScripts, type RedisClient } from './redis-client.js';
import { redisIncidents } from './redis-incidents.js';
import { redisMembers } from './redis-members.js';
import { redisRecords } from './redis-records.js';
import { SCRIPTS } from './scripts.js';

/** What `redisStore` accepts. */
export interface RedisStoreOptions {
  /** Starts every key. Processes with the same prefix are one fleet, so give each app its own. */
  readonly prefix: string;
}

/** Change it, and add a migration, whenever a key's name or content changes. */
const FORMAT = 'v1';

type NoticeRow = [key: string, change: CircuitNotice['change'], remainingMs: unknown, id: string];

const optionsSchema = settingsWith({ prefix: keyPrefix }, {});

/** Shares rate limits, idempotency records, each process's summary, incidents, and circuits marked `shared`, through Redis. The client stays yours to close. */
export function redisStore(client: RedisClient, options: RedisStoreOptions): Store {
  const { prefix } = parseOptions(optionsSchema, options ?? {}, 'redisStore');
  if (typeof read(client, 'defineCommand') !== 'function') {
    throw new ConfigurationError(
      'redisStore: the first argument is not an ioredis client; pass new Redis(url) or a Cluster.',
    );
  }
  requireVersion('ioredis', '5.0.0', 'redisStore');
  const run = defineScripts(client, FORMAT, SCRIPTS, 1, [
    'sliding-window',
    'token-bucket',
    'token-bucket:give-back',
  ]);
  const circuitKey = (breaker: string): string =>
    `${prefix}:${FORMAT}:circuit:${encodeURIComponent(breaker)}`;

  return {
    name: 'Redis',
    records: redisRecords(client, prefix),
    incidents: redisIncidents(client, prefix),
    members: redisMembers(client, prefix),

    async take({ id, rate: { algorithm, limit, per, burst }, key, cost, ahead }) {
      const digest = createHash('sha256').update(`${prefix}:${key}`).digest('base64url').slice(0, 22);
      const redisKey = `${prefix}:${FORMAT}:${algorithm}:${encodeURIComponent(id)}:${digest}`;
      const callId = cost === 1 ? randomUUID() : `${randomUUID()}+${cost - 1}`;
      const reply = (await run(algorithm, redisKey, limit, per, burst, cost, ahead, callId)) as unknown[];
      const [granted, waitMs = 0, remaining = 0, resetMs = 0] = reply.map(Number);
      return {
        granted: granted === 1,
        waitMs,
        remaining,
        resetMs,
        giveBack: () => run(`${algorithm}:give-back`, redisKey, cost, callId),
      };
    },

    announce: (breaker, { key, change, remainingMs, id }) =>
      run('announce', circuitKey(breaker), key, change, remainingMs, id),

    async notices(breaker) {
      const rows = (await run('notices', circuitKey(breaker))) as NoticeRow[];
      return rows.map(([key, change, leftMs, id]) => ({ key, change, remainingMs: Number(leftMs), id }));
    },
  };
}
