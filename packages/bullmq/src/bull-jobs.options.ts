import type { JobsOptions } from '../../durable/src/index.js';
import { type JobsSettings, jobsSettings, jobsShape } from '../../durable/src/internal.js';
import { boolean, keyPrefix, option, parseOptions, settingsWith } from '../../options/src/internal.js';
import { isObject } from '../../platform/src/internal.js';
import type { Peers } from './load-bullmq.cjs';
import { requirePeers } from './peers.js';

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
