import { Redis } from 'ioredis';
import { ask, type Child, withChildren } from '../../../../libs/load/src/child.js';
import { Load, percentile } from '../../../../libs/load/src/index.js';
import { startPostgres } from '../../../../libs/servers/src/postgres-server.js';
import { RedisServer } from '../../../../libs/servers/src/redis-server.js';
import type { Setup } from './server.js';

const SERVER = new URL('server.js', import.meta.url);
const SETUPS: readonly Setup[] = ['alone', 'request id', 'forRoot()', 'protectClients'];
/** Two processes that run the same code differ by a percent or two, so each setup is started several times. */
const SETS_OF_PROCESSES = 10;
const WARM_UP_ROUNDS = 40;
const ROUNDS = 40;
const CLIENTS = 10;
const REQUESTS_PER_CLIENT = 10;
const MAX_COST_OF_PROTECTION = 1.05;

const TABLES = `
  create table customers (id int primary key, name text, email text);
  create table orders (id int primary key, customer int, status text, placed timestamptz default now());
  create table lines (order_id int, position int, product text, cents int, primary key (order_id, position));
  insert into customers select id, 'Ann', 'ann@example.com' from generate_series(0, 999) id;
  insert into orders select id, id, 'paid' from generate_series(0, 999) id;
  insert into lines select id, n, 'kettle', 2500 from generate_series(0, 999) id, generate_series(1, 3) n;
  analyze`;

/** Each setup's CPU time per request, in microseconds. */
type Round = Record<Setup, number>;

async function takeTurn({ child }: Child<number>, load: Load): Promise<number> {
  const before = await ask<number>(child);
  const client = async (_: unknown, index: number): Promise<void> => {
    for (let sent = 0; sent < REQUESTS_PER_CLIENT; sent++) {
      const { status, body } = await load.send({ path: `/orders/${index * REQUESTS_PER_CLIENT + sent}` });
      if (!body.includes('kettle') || !body.includes('EUR')) throw new Error(`Got ${status}: ${body}`);
    }
  };
  await Promise.all(Array.from({ length: CLIENTS }, client));
  return ((await ask<number>(child)) - before) / (CLIENTS * REQUESTS_PER_CLIENT);
}

async function playRounds(servers: Child<number>[]): Promise<Round[]> {
  const loads = servers.map(({ greeting: port }) => new Load(port, CLIENTS));
  const rounds: Round[] = [];
  while (rounds.length < WARM_UP_ROUNDS + ROUNDS) {
    const round = {} as Round;
    for (const place of SETUPS.keys()) {
      // Each round begins with another setup, so that none gains from its place.
      const index = (place + rounds.length) % SETUPS.length;
      round[SETUPS[index]!] = await takeTurn(servers[index]!, loads[index]!);
    }
    rounds.push(round);
  }
  for (const load of loads) load.close();
  return rounds.slice(WARM_UP_ROUNDS);
}

function report(rounds: readonly Round[]): void {
  const median = (pick: (round: Round) => number): number => percentile(rounds.map(pick), 0.5);
  const ratio = (setup: Setup, base: Setup): number => median((round) => round[setup] / round[base]);
  const rowOf = (setup: Setup): object => ({
    µs: Math.round(median((round) => round[setup])),
    'to alone': +ratio(setup, 'alone').toFixed(3),
    'to forRoot()': +ratio(setup, 'forRoot()').toFixed(3),
  });
  console.table(Object.fromEntries(SETUPS.map((setup) => [setup, rowOf(setup)])));
  if (ratio('protectClients', 'forRoot()') <= MAX_COST_OF_PROTECTION) return;
  console.error(`protectClients takes over ${MAX_COST_OF_PROTECTION} times the CPU time of forRoot().`);
  process.exitCode = 1;
}

export async function compareOrdinaryRoute(): Promise<void> {
  console.log("\nThe server's CPU time per request, on a route with three queries and a cache read.");
  const [postgres, redis] = await Promise.all([startPostgres(), RedisServer.start()]);
  const cache = new Redis(redis.url);
  try {
    await Promise.all([postgres.pool.query(TABLES), cache.set('currency', 'EUR')]);
    const args = SETUPS.map((setup) => [setup, String(postgres.port), redis.url]);
    const rounds: Round[] = [];
    for (let set = 0; set < SETS_OF_PROCESSES; set++)
      rounds.push(...(await withChildren(SERVER, args, playRounds)));
    report(rounds);
  } finally {
    cache.disconnect();
    await Promise.all([postgres.stop(), redis.stop()]);
  }
}
