// Commits and rolls back transactions that each submit a job, while the workers are killed and the store is restarted.
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { DeadLetters, ResilienceService } from 'nestjs-breakwater';
import { ToolExecutor } from 'nestjs-breakwater/tools';
import { poolAt } from './setting/connections.js';
import { settleDeadLetters } from './setting/dead-letters.js';
import { Setting, SETTING_OPTIONS } from './setting/setting.js';
import { Crew, inParallel } from './twice/crew.js';
import { startPayments } from './twice/payments.js';

const TRANSACTIONS = 2_000;
const GIVE_UP_AT = Date.now() + 100_000;
const UNIQUE_VIOLATION = '23505';

const setting = await Setting.start(parseArgs({ options: SETTING_OPTIONS }).values);
const { storeUrl, databaseUrl, redis, outages } = setting;
const pool = poolAt(databaseUrl);
await pool.query(
  'create table orders (id int primary key); create table shipments (id int, saw_order boolean)',
);
const crew = new Crew(new URL('twice/process.js', import.meta.url), ['worker', storeUrl, databaseUrl]);
const web = await startPayments('submitter', storeUrl, databaseUrl);
// A queue in the database takes a job with or without an outbox, so half of the orders go each way.
const submitters = redis ? [web] : [web, await startPayments('direct-submitter', storeUrl, databaseUrl)];

async function tryOrder(id: number): Promise<void> {
  const tools = submitters[id % submitters.length]!.get(ToolExecutor);
  const client = await pool.connect();
  try {
    await client.query('begin');
    await tools.submit('ship', id, { transaction: (sql, values) => client.query(sql, values) });
    await client.query('insert into orders values ($1)', [id]);
    await sleep(Math.random() * 80);
    await client.query(id % 3 === 0 ? 'rollback' : 'commit');
    client.release();
  } catch (error) {
    client.release(true);
    // An earlier try has committed, and only its answer was lost.
    if ((error as { code?: string }).code !== UNIQUE_VIOLATION) throw error;
  }
}

async function order(id: number): Promise<void> {
  outages?.onProgress(id / TRANSACTIONS);
  for (;;) {
    try {
      return await tryOrder(id);
    } catch (error) {
      if (!outages || Date.now() > GIVE_UP_AT) throw error;
      await sleep(100);
    }
  }
}

async function untilDrained(): Promise<void> {
  const backlog = (): Promise<number> =>
    web
      .get(ResilienceService)
      .countBacklog()
      .catch(() => 1);
  while (Date.now() < GIVE_UP_AT && (await setting.count('breakwater_outbox')) + (await backlog()) > 0)
    await sleep(200);
}

try {
  await Promise.all([crew.add(), crew.add()]);
  const state = { kills: 0, redisRestarts: 0, isOver: false };
  const breaking = (async () => {
    while (await sleep(Math.random() * 500, !state.isOver)) {
      await crew.replace('SIGKILL');
      if (++state.kills % 3 > 0 || !redis) continue;
      await redis.kill();
      await redis.restart();
      state.redisRestarts += 1;
    }
  })();
  await inParallel(TRANSACTIONS, 8, order);
  state.isOver = true;
  await Promise.all([breaking, outages?.ended()]);
  await untilDrained();

  // A job whose worker or statement was cut off may have happened.
  const { inDoubt, deadWithoutDoubt } = await settleDeadLetters(
    web.get(DeadLetters),
    async (id) => (await setting.count(`shipments where id = ${id}`)) > 0,
  );
  await untilDrained();

  const faults = {
    ranTwice: await setting.count('(select from shipments group by id having count(*) > 1) twice'),
    ranWithNoOrder: await setting.count('shipments where not saw_order'),
    neverRan: await setting.count('orders where id not in (select id from shipments)'),
    rowsLeft: await setting.count('breakwater_outbox'),
    deadWithoutDoubt,
  };
  const { kills, redisRestarts } = state;
  setting.report(
    { committed: await setting.count('orders'), kills, ...(redis && { redisRestarts }), inDoubt },
    faults,
  );
} finally {
  crew.stop();
  await Promise.all([pool.end(), ...submitters.map((app) => app.close())]);
  await setting.stop();
}
