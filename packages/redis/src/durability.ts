import { firstFound, StoreTimeout } from '../../platform/src/internal.js';

const TIMEOUT_MS = 2_000;

/** The part of an ioredis client or cluster that is used here. */
export interface InfoClient {
  info(): Promise<string>;
  nodes?(role: 'master'): InfoClient[];
}

/** Why this Redis may lose what it has accepted. It asks `INFO`, since managed services refuse `CONFIG`. */
export async function whyItForgets(
  client: InfoClient,
  { keysExpire = false } = {},
): Promise<string | undefined> {
  const reports = await new StoreTimeout(TIMEOUT_MS).run(
    () => reportsOf(client),
    () => new Error('Redis did not answer, so it is not known whether it keeps its writes'),
  );
  return firstFound(reports, (report) => problemIn(report, keysExpire));
}

async function reportsOf(client: InfoClient): Promise<string[]> {
  // A cluster knows its nodes only once it has connected.
  const first = await client.info();
  return client.nodes ? Promise.all(client.nodes('master').map((node) => node.info())) : [first];
}

function problemIn(report: string, keysExpire: boolean): string | undefined {
  const field = (name: string): string | undefined => new RegExp(`^${name}:(\\S*)`, 'm').exec(report)?.[1];
  const policy = field('maxmemory_policy');
  // A `volatile-*` policy evicts only keys that expire. A managed server may have a limit and not report it.
  const evictsAtLimit = policy?.startsWith('allkeys-') || (keysExpire && policy?.startsWith('volatile-'));
  // The last two are Dragonfly's cache mode and Upstash's eviction.
  const evicts = evictsAtLimit
    ? field('maxmemory') !== '0'
    : /^(eviction|optimistic-volatile)$/.test(policy ?? '');
  if (evicts)
    return `Redis deletes keys when it is full, since its maxmemory-policy is ${policy}; set it to noeviction`;
  if (field('aof_enabled') === '0' && field('repl_backlog_active') === '0')
    return 'Redis has no append-only file and no replica, so a crash would lose work or run it twice; set appendonly yes';
  return undefined;
}
