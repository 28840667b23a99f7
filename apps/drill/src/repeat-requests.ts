// Three processes on one Redis take charges through a proxy that loses requests and answers, from clients that
// repeat and race, and are killed at random.
import { once } from 'node:events';
import { createServer, request } from 'node:http';
import type { AddressInfo } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { startPostgres } from '../../../libs/servers/src/postgres-server.js';
import { RedisServer } from '../../../libs/servers/src/redis-server.js';
import { Crew, inParallel, report } from './twice/crew.js';

const KEYS = 2_000;
const LOSS = 0.1;
const MOST_TRIES = 200;

const [redis, postgres] = await Promise.all([RedisServer.start(), startPostgres()]);
const crew = new Crew<string>(new URL('twice/process.js', import.meta.url), [
  'web',
  redis.url,
  String(postgres.port),
]);
const proxy = createServer((incoming, outgoing) => {
  if (Math.random() < LOSS) return void outgoing.destroy();
  const { greeting: url } = crew.members[Math.floor(Math.random() * crew.members.length)]!;
  const onward = request(url, { method: 'POST', headers: incoming.headers }, (answer) => {
    answer.on('error', () => outgoing.destroy());
    if (Math.random() < LOSS) answer.resume().on('end', () => outgoing.destroy());
    else answer.pipe(outgoing.writeHead(answer.statusCode!, answer.headers));
  });
  incoming.pipe(onward.on('error', () => outgoing.destroy()));
});

async function charge(order: number): Promise<string> {
  const url = `http://127.0.0.1:${(proxy.address() as AddressInfo).port}`;
  const headers = { 'idempotency-key': `order-${order}`, 'content-type': 'application/json' };
  for (let tries = 0; tries < MOST_TRIES; tries++) {
    const body = (await fetch(url, { method: 'POST', headers, body: JSON.stringify({ order }) })
      .then((answer) => answer.json())
      .catch(() => ({}))) as { order?: number; error?: { code: string } };
    if (body.order !== undefined) return body.order === order ? 'paid' : "another's answer";
    if (body.error?.code === 'IDEMPOTENCY_OUTCOME_UNKNOWN') return 'unknown';
    await sleep(50);
  }
  return 'gave up';
}

try {
  await postgres.pool.query('create table charges (id int)');
  await Promise.all([crew.add(), crew.add(), crew.add(), once(proxy.listen(0, '127.0.0.1'), 'listening')]);
  const outcomes: string[][] = [];
  const state = { kills: 0, isOver: false };
  const killing = (async () => {
    for (; await sleep(Math.random() * 500, !state.isOver); state.kills++) await crew.replace('SIGKILL');
  })();
  await inParallel(
    KEYS,
    50,
    async (order) => void (outcomes[order] = await Promise.all([charge(order), charge(order)])),
  );
  state.isOver = true;
  await killing;

  const { rows } = await postgres.pool.query<{ id: number }>('select id from charges');
  const charged = new Set(rows.map(({ id }) => id));
  const keysWith = (outcome: string): number[] =>
    outcomes.flatMap((each, order) => (each.includes(outcome) ? [order] : []));
  const faults = {
    chargedTwice: rows.length - charged.size,
    paidWithNoCharge: keysWith('paid').filter((order) => !charged.has(order)).length,
    wrongAnswers: keysWith("another's answer").length,
    gaveUp: keysWith('gave up').length,
  };
  const figures = {
    keys: KEYS,
    kills: state.kills,
    paid: keysWith('paid').length,
    unknown: keysWith('unknown').length,
  };
  report(
    { ...figures, ...faults },
    Object.values(faults).every((count) => count === 0),
  );
} finally {
  crew.stop();
  proxy.close();
  proxy.closeAllConnections();
  await Promise.all([postgres.stop(), redis.stop()]);
}
