import type { Cluster, Redis } from 'ioredis';
import { ConfigurationError } from '../../../core/src/index.js';
import { firstFound } from '../../../errors/src/internal.js';
import { waitAtMost } from '../../../platform/src/internal.js';

const ANSWER_WITHIN_MS = 2_000;

/** Throws for a Redis that is known to forget. It asks `INFO`, since managed services refuse `CONFIG`. */
export async function checkDurability(
  client: Redis | Cluster,
  onDoubt: (problem: string) => void,
): Promise<void> {
  let reports: string[] | undefined;
  await waitAtMost(
    ANSWER_WITHIN_MS,
    reportsOf(client).then(
      (given) => (reports = given),
      () => undefined,
    ),
  );
  if (!reports) return onDoubt('Redis did not answer, so it is not known whether it keeps its writes');
  const problem = firstFound(reports, problemIn);
  if (problem)
    throw new ConfigurationError(
      `bullJobs: ${problem}. To accept that risk, as in development, pass volatile: true.`,
    );
}

async function reportsOf(client: Redis | Cluster): Promise<string[]> {
  // A cluster knows its nodes only once it has connected.
  const first = await client.info();
  return client.isCluster
    ? Promise.all((client as Cluster).nodes('master').map((node) => node.info()))
    : [first];
}

function problemIn(report: string): string | undefined {
  const field = (name: string): string | undefined => new RegExp(`^${name}:(\\S*)`, 'm').exec(report)?.[1];
  const policy = field('maxmemory_policy');
  // The last two are Dragonfly's cache mode and Upstash's eviction.
  const evicts = policy?.startsWith('allkeys-')
    ? Number(field('maxmemory')) > 0
    : /^(eviction|optimistic-volatile)$/.test(policy ?? '');
  if (evicts)
    return `Redis deletes jobs when it is full, since its maxmemory-policy is ${policy}; set it to noeviction`;
  if (field('aof_enabled') === '0' && field('repl_backlog_active') === '0')
    return 'Redis has no append-only file and no replica, so a crash would lose jobs or run them twice; set appendonly yes';
  return undefined;
}
