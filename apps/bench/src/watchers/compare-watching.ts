import { ask, withChildren } from '../../../../libs/load/src/child.js';
import { percentile } from '../../../../libs/load/src/index.js';
import { FlakyServer } from '../../../../libs/servers/src/flaky-server.js';
import { startPostgres } from '../../../../libs/servers/src/postgres-server.js';
import { RedisServer } from '../../../../libs/servers/src/redis-server.js';

const QUERIER = new URL('querier.js', import.meta.url);
/** Two processes that run the same code differ by a percent or two, so several pairs are started. */
const PAIRS_OF_PROCESSES = 3;
const WARM_UP_TURNS = 60;
const TURNS = 60;

interface Turn {
  readonly unwatched: number;
  readonly watched: number;
}

function takeTurns(client: string, port: number): Promise<Turn[]> {
  const args = ['unwatched', 'watched'].map((way) => [way, client, String(port)]);
  return withChildren<boolean, Turn[]>(QUERIER, args, async ([plain, watching]) => {
    const turns: Turn[] = [];
    while (turns.length < WARM_UP_TURNS + TURNS)
      turns.push({ unwatched: await ask(plain!.child), watched: await ask(watching!.child) });
    return turns.slice(WARM_UP_TURNS);
  });
}

export async function compareWatching(): Promise<void> {
  console.log('\nThe time of a one-row query, a Redis GET and a fetch on loopback, in a guarded call.');
  const [postgres, redis, http] = [
    await startPostgres(),
    await RedisServer.start(),
    await FlakyServer.start(),
  ];
  try {
    await postgres.pool.query(
      'create table products (id int primary key, name text, added timestamptz default now())',
    );
    await postgres.pool.query("insert into products select id, 'kettle' from generate_series(1, 1000) id");
    const ports = { pg: postgres.port, ioredis: redis.port, fetch: Number(new URL(http.url).port) };
    const table: Record<string, object> = {};
    for (const [client, port] of Object.entries(ports)) {
      const turns: Turn[] = [];
      for (let pair = 0; pair < PAIRS_OF_PROCESSES; pair++) turns.push(...(await takeTurns(client, port)));
      const median = (pick: (turn: Turn) => number): number => +percentile(turns.map(pick), 0.5).toFixed(1);
      table[client] = {
        'unwatched, µs': median(({ unwatched }) => unwatched),
        'added, µs': median(({ unwatched, watched }) => watched - unwatched),
        'added, %': median(({ unwatched, watched }) => (watched / unwatched - 1) * 100),
      };
    }
    console.table(table);
  } finally {
    await Promise.all([postgres.stop(), redis.stop(), http.stop()]);
  }
}
