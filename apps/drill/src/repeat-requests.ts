// Three processes on one store take charges through a proxy that loses requests and answers, from clients that
// repeat and race, and are killed at random.
import { once } from 'node:events';
import { createServer, request } from 'node:http';
import type { AddressInfo } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { Setting, SETTING_OPTIONS } from './setting/setting.js';
import { Crew, inParallel } from './twice/crew.js';

const KEYS = 2_000;
const LOSS = 0.1;
const KEYS_AT_ONCE = 50;
const GIVE_UP_AT = Date.now() + 200_000;

const setting = await Setting.start(parseArgs({ options: SETTING_OPTIONS }).values);
const { postgres, outages } = setting;
const crew = new Crew<string>(new URL('twice/process.js', import.meta.url), [
  'web',
  setting.storeUrl,
  setting.databaseUrl,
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
  while (Date.now() < GIVE_UP_AT) {
    const response = await fetch(url, { method: 'POST', headers, body: JSON.stringify({ order }) }).catch(
      () => undefined,
    );
    const body = ((await response?.json().catch(() => undefined)) ?? {}) as {
      order?: number;
      error?: { code: string };
    };
    if (body.order !== undefined) return body.order === order ? 'paid' : "another's answer";
    if (body.error?.code === 'IDEMPOTENCY_OUTCOME_UNKNOWN') return 'unknown';
    // The handler's own statement was cut off, and that failure is the key's answer.
    if (body.error && response?.headers.get('x-should-retry') === 'false') return 'failed';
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
  await inParallel(KEYS, KEYS_AT_ONCE, async (order) => {
    outages?.onProgress(order / KEYS);
    outcomes[order] = await Promise.all([charge(order), charge(order)]);
  });
  state.isOver = true;
  await Promise.all([killing, outages?.ended()]);

  const { rows } = await postgres.pool.query<{ id: number }>('select id from charges');
  const charged = new Set(rows.map(({ id }) => id));
  const keysWith = (outcome: string): number[] =>
    outcomes.flatMap((each, order) => (each.includes(outcome) ? [order] : []));
  const faults = {
    chargedTwice: rows.length - charged.size,
    paidWithNoCharge: keysWith('paid').filter((order) => !charged.has(order)).length,
    wrongAnswers: keysWith("another's answer").length,
    gaveUp: keysWith('gave up').length,
    // Only a restart of the database fails a charge, and only one that was under way.
    needlessFailures: Math.max(0, keysWith('failed').length - (outages ? KEYS_AT_ONCE : 0)),
  };
  const figures = {
    keys: KEYS,
    kills: state.kills,
    paid: keysWith('paid').length,
    unknown: keysWith('unknown').length,
    failed: keysWith('failed').length,
  };
  setting.report(figures, faults);
} finally {
  crew.stop();
  proxy.close();
  proxy.closeAllConnections();
  await setting.stop();
}
