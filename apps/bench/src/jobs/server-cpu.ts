import { readFileSync } from 'node:fs';
import type { Redis } from 'ioredis';
import type { Postgres } from '../../../../libs/servers/src/postgres-server.js';

const MICROSECONDS_PER_TICK = 10_000;

/** The CPU time of a process and of its children, living or ended. It needs Linux. */
export function cpuTimeOf(pid: string): number {
  const fields = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ').at(-1)!.split(' ');
  const own = fields.slice(11, 15).reduce((sum, ticks) => sum + Number(ticks) * MICROSECONDS_PER_TICK, 0);
  const children = readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').split(' ').filter(Boolean);
  return children.reduce((sum, child) => sum + cpuTimeOf(child), own);
}

export async function pidOfPostgres({ pool }: Postgres): Promise<string> {
  const { rows } = await pool.query<{ file: string }>("select pg_read_file('postmaster.pid') as file");
  return rows[0]!.file.split('\n')[0]!;
}

export async function pidOfRedis(redis: Redis): Promise<string> {
  return /process_id:(\d+)/.exec(await redis.info('server'))![1]!;
}
