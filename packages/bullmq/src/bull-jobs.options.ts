import type { JobsOptions } from '../../durable/src/index.js';
import { type JobsSettings, jobsSettings, jobsShape } from '../../durable/src/internal.js';
import { ConfigurationError } from '../../errors/src/index.js';
import {
  boolean,
  keyPrefix,
  option,
  parseOptions,
  requireVersion,
  settingsWith,
} from '../../options/src/internal.js';
import { isObject, readText } from '../../platform/src/internal.js';
import { loadBullmq, type Peers } from './load-bullmq.cjs';

/** What `bullJobs` accepts. */
export interface BullJobsOptions extends JobsOptions {
  /** A Redis URL, ioredis options, or an ioredis client or cluster whose settings are copied. */
  readonly connection: string | object;
  /** Starts every key. Apps with the same prefix share one queue. */
  readonly prefix: string;
  /** Accepts a Redis that is known to forget, as in development. Default `false`. */
  readonly volatile?: boolean;
}

const bullSchema = settingsWith(
  {
    connection: option('use a redis:// URL, ioredis options or an ioredis client', (input) =>
      isObject(input)
        ? input
        : typeof input === 'string' && /^(rediss?:\/)?\//.test(input.trim())
          ? input.trim()
          : undefined,
    ),
    prefix: keyPrefix,
  },
  { ...jobsShape, volatile: boolean },
);

export type BullSettings = JobsSettings &
  Pick<BullJobsOptions, 'connection' | 'volatile'> & { readonly peers: Peers };

export function bullSettings(options: unknown): BullSettings {
  const peers = requirePeers();
  const { connection, prefix, volatile, ...given } = parseOptions(bullSchema, options ?? {}, 'bullJobs');
  // A hash tag, so that a cluster keeps the queue's keys together.
  const queueName = /\{.+\}/.test(prefix) ? prefix : `{${prefix}}`;
  return { ...jobsSettings(given, 'bullJobs', queueName), connection, volatile, peers };
}

/** BullMQ and ioredis are optional peers, and are loaded only when `bullJobs` is called. */
function requirePeers(): Peers {
  requireVersion('bullmq', '5.16.0', 'bullJobs');
  requireVersion('ioredis', '5.4.1', 'bullJobs');
  const loaded = loadBullmq();
  if (!('error' in loaded)) return loaded;
  const [problem] = String(readText(loaded.error, 'message')).split('\n');
  throw new ConfigurationError(
    `bullJobs needs bullmq and ioredis (${problem}); install both, or use memoryJobs() in tests.`,
  );
}
