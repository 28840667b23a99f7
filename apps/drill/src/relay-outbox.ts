// Commits and rolls back transactions that each submit a job, while the relays are killed and Redis is restarted.
import { setTimeout as sleep } from 'node:timers/promises';
import { DeadLetters, ResilienceService } from 'nestjs-breakwater';
import { ToolExecutor } from 'nestjs-breakwater/tools';
import { startPostgres } from '../../../libs/servers/src/postgres-server.js';
import { RedisServer } from '../../../libs/servers/src/redis-server.js';
import { Crew, inParallel, report } from './twice/crew.js';
import { startPayments } from './twice/payments.js';

const TRANSACTIONS = 2_000;
const GIVE_UP_AT = Date.now() + 100_000;

const [redis, postgres] = await Promise.all([RedisServer.start(), startPostgres()]);
const { pool } = postgres;
await pool.query(
  'create table orders (id int primary key); create table shipments (id int, saw_order boolean)',
);
const crew = new Crew(new URL('twice/process.js', import.meta.url), [
  'worker',
  redis.url,
  String(postgres.port),
]);
const web = await startPayments('submitter', redis.url, postgres.port);
const count = async (from: string): Promise<number> =>
  Number((await pool.query<{ count: string }>(`select count(*) from ${from}`)).rows[0]!.count);

async function order(id: number): Promise<void> {
  const client = await pool.connect();
  await client.query('begin');
  await web.get(ToolExecutor).submit('ship', id, { transaction: (sql, values) => client.query(sql, values) });
  await client.query('insert into orders values ($1)', [id]);
  await sleep(Math.random() * 80);
  await client.query(id % 3 === 0 ? 'rollback' : 'commit');
  client.release();
}

async function untilDrained(): Promise<void> {
  const backlog = (): Promise<number> =>
    web
      .get(ResilienceService)
      .countBacklog()
      .catch(() => 1);
  while (Date.now() < GIVE_UP_AT && (await count('breakwater_outbox')) + (await backlog()) > 0)
    await sleep(200);
}

try {
  await Promise.all([crew.add(), crew.add()]);
  const state = { kills: 0, redisRestarts: 0, isOver: false };
  const breaking = (async () => {
    while (await sleep(Math.random() * 500, !state.isOver)) {
      await crew.replace('SIGKILL');
      if (++state.kills % 3 > 0) continue;
      await redis.kill();
      await redis.restart();
      state.redisRestarts += 1;
    }
  })();
  await inParallel(TRANSACTIONS, 8, order);
  state.isOver = true;
  await breaking;
  await untilDrained();

  // A job whose worker was killed under it may have happened, so a person settles it, as the manual says.
  const letters = await web.get(DeadLetters).list();
  for (const { id, input } of letters)
    await web
      .get(DeadLetters)
      [(await count(`shipments where id = ${Number(input)}`)) > 0 ? 'discard' : 'replay'](id);
  await untilDrained();

  const faults = {
    ranTwice: await count('(select from shipments group by id having count(*) > 1) twice'),
    ranWithNoOrder: await count('shipments where not saw_order'),
    neverRan: await count('orders where id not in (select id from shipments)'),
    rowsLeft: await count('breakwater_outbox'),
  };
  const { kills, redisRestarts } = state;
  const figures = { committed: await count('orders'), kills, redisRestarts, cutOffByAKill: letters.length };
  report(
    { ...figures, ...faults },
    Object.values(faults).every((each) => each === 0),
  );
} finally {
  crew.stop();
  await web.close();
  await Promise.all([postgres.stop(), redis.stop()]);
}
