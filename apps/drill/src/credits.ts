// Makes 2,000 credits with `runOnce`, while processes are killed and the answers to COMMIT are lost.
import { setTimeout as sleep } from 'node:timers/promises';
import amqp from 'amqplib';
import { startPostgres } from '../../../libs/servers/src/postgres-server.js';
import { startRabbitmq } from '../../../libs/servers/src/rabbitmq-server.js';
import { CuttingProxy } from '../../../libs/test-kit/src/cutting-proxy.js';
import type { Credit } from './credits/bank-process.js';
import { Crew, inParallel, report } from './twice/crew.js';

const CREDITS = 2_000;
const KILLS = 4;
const LOSE_A_COMMIT_EVERY = 10;
const WAYS = ['job', 'request', 'event'] as const;

const giveUpAt = Date.now() + 100_000;
const [postgres, broker] = await Promise.all([startPostgres('fsync=on'), startRabbitmq()]);
const proxy = await CuttingProxy.start(postgres.port);
const urlOf = (port: number): string => `postgres://test@127.0.0.1:${port}/postgres`;
const script = new URL('credits/bank-process.js', import.meta.url);
const crew = new Crew<string>(script, [urlOf(postgres.port), urlOf(proxy.port), broker.url]);
const connection = await amqp.connect(broker.url);
const channel = await connection.createConfirmChannel();
const faults = { unknownKeys: 0, wrongAnswers: 0, unanswered: 0 };

function note(fault: keyof typeof faults): void {
  faults[fault] += 1;
}

/** Repeats a request under its key until it has an answer, as a client should. */
async function post(credit: Credit): Promise<void> {
  const body = JSON.stringify(credit);
  const headers = { 'content-type': 'application/json', 'idempotency-key': `credit-${credit.id}` };
  for (let tries = 0; Date.now() < giveUpAt; tries++) {
    const url = crew.members[(credit.id + tries) % crew.members.length]?.greeting;
    const answer = await fetch(`${url}/${credit.way}`, {
      method: 'POST',
      headers,
      body,
      signal: AbortSignal.timeout(10_000),
    })
      .then(async (response) => ({ status: response.status, text: await response.text() }))
      .catch(() => ({ status: 503, text: '' }));
    if (answer.text === body) return;
    if (answer.text.includes('IDEMPOTENCY_OUTCOME_UNKNOWN')) return note('unknownKeys');
    if (answer.status < 500 && answer.status !== 409) return note('wrongAnswers');
    await sleep(200);
  }
  note('unanswered');
}

async function send(id: number): Promise<void> {
  const credit = { id, way: WAYS[id % WAYS.length]! };
  if (id % LOSE_A_COMMIT_EVERY === 0) proxy.cut('after', /COMMIT/);
  if (credit.way !== 'event') return post(credit);
  const content = Buffer.from(JSON.stringify({ pattern: 'credit', data: credit }));
  channel.sendToQueue('credits', content, { messageId: `credit-${id}` });
  await channel.waitForConfirms();
}

async function count(): Promise<Record<'lost' | 'madeTwice' | 'unfinished' | 'deadLetters', number>> {
  const { rows } = await postgres.pool.query<{ id: number }>('select id from credits');
  const made = new Set(rows.map(({ id }) => id)).size;
  const jobs = (await (await fetch(`${crew.members[0]!.greeting}/jobs`)).json()) as Record<
    'backlog' | 'dead',
    number
  >;
  const [waiting, dead] = [await channel.checkQueue('credits'), await channel.checkQueue('credits.dead')];
  return {
    lost: CREDITS - made,
    madeTwice: rows.length - made,
    unfinished: jobs.backlog + waiting.messageCount,
    deadLetters: jobs.dead + dead.messageCount,
  };
}

/** How often a transaction committed with its note already there, and so would have made a credit twice. */
async function repeatsOf(way: Credit['way']): Promise<number> {
  const sql = `select (select count(*) from commits where way = $1) - (select count(*) from credits where way = $1) as n`;
  return Number((await postgres.pool.query<{ n: string }>(sql, [way])).rows[0]!.n);
}

try {
  await postgres.pool.query('create table credits (id int, way text); create table commits (way text)');
  for (const queue of ['credits', 'credits.dead']) await channel.assertQueue(queue);
  // All start at once, since waiting for each replacement would take most of the drill's time.
  await Promise.all(Array.from({ length: KILLS + 1 }, () => crew.add()));
  const startedAt = Date.now();

  const killEvery = Math.ceil(CREDITS / (KILLS + 1));
  await inParallel(CREDITS, 60, (id) => {
    if (id > 0 && id % killEvery === 0) crew.members.shift()!.child.kill('SIGKILL');
    return send(id);
  });
  // The broker does not say what a consumer holds, so the end is a second in which nothing is left.
  for (let calmChecks = 0; calmChecks < 5 && Date.now() < giveUpAt; await sleep(300)) {
    const { lost, unfinished } = await count();
    calmChecks = lost + unfinished === 0 ? calmChecks + 1 : 0;
  }

  const allFaults = { ...(await count()), ...faults };
  const [jobs, requests, events] = await Promise.all(WAYS.map(repeatsOf));
  const repeats = {
    jobsThatFoundTheirNote: jobs!,
    requestsThatFoundTheirNote: requests!,
    eventsThatFoundTheirNote: events!,
  };
  report(
    {
      credits: CREDITS,
      kills: KILLS,
      seconds: Math.round((Date.now() - startedAt) / 1_000),
      ...repeats,
      ...allFaults,
    },
    Object.values(allFaults).every((each) => each === 0) && Object.values(repeats).every((each) => each > 0),
  );
} finally {
  crew.stop();
  proxy.stop();
  await connection.close();
  await Promise.all([postgres.stop(), broker.stop()]);
}
