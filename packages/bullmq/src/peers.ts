import { ConfigurationError } from '../../errors/src/index.js';
import { requireVersion } from '../../options/src/internal.js';
import { readText } from '../../platform/src/internal.js';
import { loadBullmq, type Peers } from './load-bullmq.cjs';

/** BullMQ and ioredis are optional peers, and are loaded only when `bullJobs` is called. */
export function requirePeers(): Peers {
  requireVersion('bullmq', '5.16.0', 'bullJobs');
  requireVersion('ioredis', '5.4.1', 'bullJobs');
  const loaded = loadBullmq();
  if (!('error' in loaded)) return loaded;
  const [problem] = String(readText(loaded.error, 'message')).split('\n');
  throw new ConfigurationError(
    `bullJobs needs bullmq and ioredis (${problem}); install both, or use memoryJobs() in tests.`,
  );
}
