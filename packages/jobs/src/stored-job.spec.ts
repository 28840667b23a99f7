// A fixture is what a release left in users' Redis. Never edit one; add another for a new format.
import { readFileSync } from 'node:fs';
import { expect, it } from '@jest/globals';
import { Queue, UnrecoverableError, Worker } from 'bullmq';
import { until } from '../../../libs/test-kit/src/fixtures.js';
import { shiftClock, startJobsApp } from '../../../libs/test-kit/src/jobs-app.js';
import { describeWithRedis, startRedis } from '../../../libs/test-kit/src/redis.js';
import { checkStorable } from '../../durable/src/journal/storable.js';
import { toBoundedJson } from '../../errors/src/text/plain-json.js';
import { createFetch } from '../../http/src/index.js';

const [FORMAT_1, FORMAT_2, RELEASE_0_3] = ['format-1', 'format-2', 'release-0.3.0'].map((name) =>
  JSON.parse(readFileSync(new URL(`fixtures/${name}.json`, import.meta.url), 'utf8')),
);
const plans = {
  order: () => ({
    steps: { stock: { tool: 'sync', compensate: 'undo' }, pay: { tool: 'charge', needs: ['stock'] } },
  }),
  film: () => ({
    steps: { pay: { tool: 'charge', compensate: 'undo' }, render: { tool: 'render', needs: ['pay'] } },
  }),
};

async function startWith({ id, data, log, returned, failed }, retryFor, behave, deployed = plans) {
  const { url, port } = await startRedis();
  const options = { connection: { host: '127.0.0.1', port }, prefix: '{test}' };
  const queue = new Queue('breakwater', options);
  await queue.add(data.name, data, { jobId: id });
  for (const entry of log)
    await queue.addJobLog(id, typeof entry === 'string' ? entry : JSON.stringify(entry));
  if (returned || failed) {
    const worker = new Worker('breakwater', null, options);
    const job = await worker.getNextJob('lock');
    await (failed
      ? job.moveToFailed(new UnrecoverableError(failed), 'lock')
      : job.moveToCompleted(returned, 'lock', false));
    await worker.close();
  }
  await queue.close();
  return startJobsApp(url, { plans: deployed, behave, retry: { delay: 20, for: retryFor } });
}

describeWithRedis('format 1', () => {
  it.each([
    [
      'queued call',
      { state: 'succeeded' },
      [{ args: [{ cents: 5 }], idempotencyKey: 'key-a', requestId: 'r-1' }],
    ],
    ['deferred call', { state: 'succeeded' }, [{ args: [1, undefined, null], idempotencyKey: 'key-b' }]],
    ['interrupted call', { state: 'dead', error: { code: 'WORKER_LOST' } }, []],
    ['call that awaits its callback', { state: 'succeeded', result: 'called back' }, []],
    [
      'plan that was replayed while undoing',
      { result: { status: 'failed' } },
      [
        {
          tool: 'undo',
          args: [{ input: 'reservation 9', result: 'held' }],
          idempotencyKey: '885399c8-be76-4a9d-81d8-3c17f3ee017b',
        },
      ],
    ],
    ['finished call', { state: 'succeeded', result: { chargeId: 'ch_1' } }, []],
  ])('opens a %s', async (name, status, runs) => {
    const { token, data } = FORMAT_1[name];
    const { tools, reach, payments } = await startWith(FORMAT_1[name]);
    if (token) await tools.complete(token, 'called back');
    expect([await reach(data.ticket), payments.runs]).toMatchObject([status, runs]);
  });

  it('opens a dead letter whole, and replays it', async () => {
    const stored = FORMAT_1['dead letter'];
    const { deadLetters, reach, payments } = await startWith(stored);
    const [input, error] = [{ cents: 7 }, stored.log[1].failure];
    expect(await deadLetters.list()).toEqual([
      {
        id: 'g',
        step: undefined,
        mayHaveHappened: true,
        reason: 'in-doubt',
        kind: 'tool',
        name: 'charge',
        input,
        args: [input],
        error,
        requestId: 'r-7',
        diedAt: '2026-12-31T00:00:00.000Z',
      },
    ]);
    await deadLetters.replay('g');
    expect([(await reach('g')).state, payments.runs[0].idempotencyKey]).toEqual(['succeeded', 'key-g']);
  });

  it('resolves a dead letter', async () => {
    const { deadLetters, reach, payments } = await startWith(FORMAT_1['dead letter']);
    await deadLetters.resolve('g', 'ch_1');
    expect([await reach('g'), payments.runs]).toEqual([{ state: 'succeeded', result: 'ch_1' }, []]);
  });

  it('keeps a job of a later format as a dead letter', async () => {
    const { id, data } = FORMAT_1['queued call'];
    const { deadLetters, reach } = await startWith({ id, data: { ...data, format: 3 }, log: [] }, 200);
    await reach('a');
    expect((await deadLetters.list())[0].error.message).toContain('cannot read a job of format 3');
  });
});

describeWithRedis('format 2', () => {
  const CANCELLED = 'format 2 {"type":"cancelled"}';

  /** Takes a key for the fixture's request, and is aborted before anything is sent. */
  const send = (input) =>
    createFetch({ idempotencyKey: true })('http://127.0.0.1:47613/pay', {
      method: 'POST',
      body: JSON.stringify(input),
      signal: AbortSignal.abort(),
    }).catch(({ name }) => name);

  it.each(['call that sent a key and waits for its next try', 'deferred call that had sent a key'])(
    'opens a %s, and still knows that key',
    async (name) => {
      const behave = async ({ args: [input] }) => [await send({ cents: 1 }), await send(input)];
      const { reach } = await startWith(FORMAT_2[name], '100000d', behave);
      expect(await reach(FORMAT_2[name].data.ticket)).toEqual({
        state: 'succeeded',
        result: ['ProgrammingException', 'AbortError'],
      });
    },
  );

  it('opens a dead letter whole, and replays it', async () => {
    const stored = FORMAT_2['dead letter that sent a key'];
    const { deadLetters, reach, payments } = await startWith(stored);
    const { failure } = JSON.parse(stored.log.at(-1));
    expect(await deadLetters.list()).toMatchObject([
      { input: { cents: 7 }, error: failure, reason: 'in-doubt' },
    ]);
    await deadLetters.replay('i');
    expect([(await reach('i')).state, payments.runs[0].idempotencyKey]).toEqual([
      'succeeded',
      stored.data.idempotencyKey,
    ]);
  });

  it('opens a cancelled job', async () => {
    const { reach, payments, tools } = await startWith({ ...FORMAT_1['queued call'], log: [CANCELLED] });
    await until(async () => !(await tools.cancel('a')));
    expect([await reach('a'), payments.runs]).toEqual([{ state: 'cancelled' }, []]);
  });
});

describeWithRedis('what 0.3.0 stored', () => {
  /** As in the app that made the fixtures, `sync` makes a nested call, whose key follows from its payload. */
  async function behave({ tool }) {
    if (tool === 'sync') await this.limited({ cents: 5, note: 'nested' });
  }
  const keysOf = (runs) => runs.map(({ tool, idempotencyKey }) => [tool, idempotencyKey]);

  async function open(name, deployed) {
    const stored = RELEASE_0_3[name];
    shiftClock(stored.savedAt + 60_000 - Date.now());
    return { stored, ticket: stored.data.ticket, ...(await startWith(stored, undefined, behave, deployed)) };
  }

  it.each([
    ['call that waits for its next try', 2, [], undefined],
    ['deferred call', 1, [], undefined],
    ['plan that waits at its first step', 2, ['charge'], 'succeeded'],
    ['plan that waits at its second step', 1, [], 'succeeded'],
    ['plan that waits to undo', 1, [], 'failed'],
  ])('goes on with the same keys: a %s', async (name, repeated, following, status) => {
    const { stored, ticket, reach, payments } = await open(name);
    const { state, result } = await reach(ticket);
    expect([state, result?.status]).toEqual(['succeeded', status]);
    expect(keysOf(payments.runs)).toEqual([
      ...keysOf(stored.runs.slice(-repeated)),
      ...following.map((tool) => [tool, expect.any(String)]),
    ]);
  });

  it.each(['dead call', 'unresolved plan', 'plan that could not be undone'])(
    'is the same dead letter, and is replayed with the same key: %s',
    async (name) => {
      const { stored, ticket, reach, payments, deadLetters, tools } = await open(name);
      const asJson = JSON.stringify([await deadLetters.list(), await tools.status(ticket)]);
      expect(JSON.parse(asJson)).toEqual([[stored.letter], stored.status]);
      await deadLetters.replay(ticket);
      expect([(await reach(ticket)).state, keysOf(payments.runs)]).toEqual([
        'succeeded',
        keysOf(stored.runs.slice(-1)),
      ]);
    },
  );

  it('has the same status when it has finished', async () => {
    const { stored, ticket, tools } = await open('finished plan');
    expect(await tools.status(ticket)).toEqual(stored.status);
  });

  it('takes its callback, and a step with no recorded tool matches any', async () => {
    const film = () => ({ steps: { ...plans.film().steps, pay: { tool: 'sync' } } });
    const { stored, ticket, reach, payments, tools } = await open('plan that awaits a callback', { film });
    expect(await tools.complete(stored.runs.at(-1).callbackToken)).toBe(true);
    expect([(await reach(ticket)).result.status, payments.runs]).toEqual(['succeeded', []]);
  });

  it('is not charged again under a new name for its step', async () => {
    const film = () => ({
      steps: { payment: { tool: 'charge' }, render: { tool: 'render', needs: ['payment'] } },
    });
    const { ticket, payments, tools } = await open('plan that awaits a callback', { film });
    await until(async () => (await tools.status(ticket)).waitingFor?.reason === 'worker');
    expect(payments.runs).toEqual([]);
  });
});

it('bounds the input and the result of a job, however its objects are shared', () => {
  let shared = { name: 'leaf' };
  for (let depth = 0; depth < 40; depth++) shared = { left: shared, right: shared };
  expect(() => checkStorable([shared], 10_000, 'tool')).toThrow('at most 10000 can be queued');
  expect(JSON.stringify(toBoundedJson(shared, 10_000)).length).toBeLessThan(20_000);
});
