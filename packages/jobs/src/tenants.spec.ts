import { AsyncLocalStorage } from 'node:async_hooks';
import { randomUUID } from 'node:crypto';
import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import fc from 'fast-check';
import { BusinessException, Fallback, Retry } from 'nestjs-breakwater';
import { bullJobs, memoryJobs } from 'nestjs-breakwater/jobs';
import { postgresJobs } from 'nestjs-breakwater/postgres';
import { RedisServer } from '../../../libs/servers/src/redis-server.js';
import {
  advance,
  afterTest,
  failureOf,
  gate,
  hang,
  refused,
  until,
  useFakeClock,
} from '../../../libs/test-kit/src/fixtures.js';
import { startAppOnQueue } from '../../../libs/test-kit/src/jobs-app.js';
import { startContext } from '../../../libs/test-kit/src/nest-app.js';
import { describeWithPostgres, startPostgres } from '../../../libs/test-kit/src/postgres.js';
import { describeWithRedis } from '../../../libs/test-kit/src/redis.js';
import { pgPool } from '../../../libs/test-kit/src/sql-clients.js';
import { as, tenant } from '../../../libs/test-kit/src/tenants.js';
import { jobsSettings } from '../../durable/src/options/jobs.options.js';
import { createJobs } from '../../durable/src/queue/create-jobs.js';
import { idOfTicket } from '../../durable/src/store/job-id.js';
import { MemoryJobStore } from './memory/memory-job-store.js';

const RETRY = { retry: { delay: 20 } };
const EVERYONE = ['acme', 'globex', undefined];
const plans = {
  order: () => ({
    steps: {
      stock: { tool: 'sync', compensate: 'undo', input: () => tenant.current() },
      print: { tool: 'render', needs: ['stock'] },
      pay: { tool: 'charge', needs: ['print'] },
    },
  }),
};
const whoAmI = () => tenant.current() ?? 'nobody';
const orCode = (promise) => promise.catch(({ code }) => code);

/** `newQueue` gives a function that makes the `jobs` option for each app of one empty queue. */
function tenantsOn(newQueue) {
  const start = (options = {}, jobs = newQueue()()) =>
    startAppOnQueue(jobs, { tenant, plans, behave: whoAmI, ...options });

  it('a job runs as the tenant that queued it, whose ticket is its own', async () => {
    const { tools, reach, payments, resilience } = await start();
    const queued = [];
    resilience.events$.subscribe(({ type, ticket }) => type === 'queued' && queued.push(ticket));
    for (const id of [...EVERYONE, ...EVERYONE])
      expect(await as(id, () => tools.submit('charge', id, { ticket: 'a' }))).toEqual({ ticket: 'a' });
    const results = EVERYONE.map(async (id) => (await as(id, () => reach('a'))).result);
    expect(await Promise.all(results)).toEqual(['acme', 'globex', 'nobody']);
    expect([payments.runs.length, new Set(queued)]).toEqual([3, new Set(['a'])]);
    expect(await as('acme', () => orCode(tools.submit('charge', 2, { ticket: 'a' })))).toBe('TICKET_REUSED');
  });

  it("a job with no tenant runs as none, in a worker that a tenant's code started", async () => {
    const { tools, reach } = await as('acme', start);
    expect((await reach((await tools.submit('charge')).ticket)).result).toBe('nobody');
  });

  it('a plan keeps its tenant in inputs, retries and compensations, and after a callback that has none', async () => {
    const seen = [];
    const behave = ({ tool, args }) => {
      if (seen.push([tool, whoAmI(), args[0]]) === 1) throw refused();
      if (tool === 'charge') throw new BusinessException('DECLINED', 'The card was declined');
    };
    const { tools, reach, payments } = await start({ behave });
    const { ticket } = await as('acme', () => tools.submitPlan('order'));
    await until(() => seen.length === 3);
    expect(await tools.complete(payments.runs[2].callbackToken)).toBe(true);
    await as('acme', () => reach(ticket));
    expect(seen.map(([tool, id]) => `${tool} ${id}`)).toEqual(
      ['sync', 'sync', 'render', 'charge', 'undo'].map((tool) => `${tool} acme`),
    );
    expect(seen[0][2]).toBe('acme');
  });

  it('deferred calls run as their tenants, also when two have one idempotency key', async () => {
    const [running, release] = [[], gate()];
    let isDown = true;
    class Mailer {
      @Fallback({ defer: true, value: 'queued' })
      @Retry({ maxAttempts: 1, idempotencyKey: (id) => `mail-${id}` })
      async send(_id) {
        if (isDown) throw refused();
        running.push(whoAmI());
        await release.promise;
      }
    }
    afterTest(release.open);
    const { app } = await startContext({ resilience: { tenant, jobs: newQueue()() }, providers: [Mailer] });
    for (const id of EVERYONE) expect(await as(id, () => app.get(Mailer).send(1))).toBe('queued');
    isDown = false;
    await until(() => running.length === 3);
    release.open();
    expect(running.toSorted()).toEqual(['acme', 'globex', 'nobody']);
  });

  it("one tenant's key does not hold up the same key of another", async () => {
    const [running, release] = [[], gate()];
    const behave = () => running.push(whoAmI()) && release.promise;
    const { tools } = await start({ behave, tools: { sync: { queue: { key: () => 'k', ordered: true } } } });
    afterTest(release.open);
    for (const id of ['acme', ...EVERYONE]) await as(id, () => tools.submit('sync'));
    await until(() => running.length >= 3);
    expect(running.toSorted()).toEqual(['acme', 'globex', 'nobody']);
    release.open();
    await until(() => running.length === 4);
  });

  it('an operator reaches every dead letter by its id, and a replay runs as its tenant', async () => {
    const { tools, reach, payments, deadLetters, resilience } = await start({
      behave: () => Promise.reject(new TypeError('a bug')),
    });
    for (const id of EVERYONE) await as(id, () => tools.submit('charge', id, { ticket: 'dead' }));
    await until(async () => (await deadLetters.count()) === 3);
    const letters = await as('globex', () => deadLetters.list());
    const [acme, globex, nobody] = EVERYONE.map((id) => letters.find(({ input }) => input === id));
    expect([acme, globex, nobody]).toMatchObject([
      { tenant: 'acme', ticket: 'dead' },
      { tenant: 'globex', ticket: 'dead' },
      { id: 'dead' },
    ]);
    expect(new Set(await resilience.findTickets('dead'))).toEqual(new Set([acme.id, globex.id, 'dead']));
    expect(await as('globex', () => resilience.jobState(acme.id))).toBe('dead');

    payments.behave = whoAmI;
    await as('globex', () => deadLetters.replay(acme.id));
    expect((await as('acme', () => reach('dead', ['succeeded']))).result).toBe('acme');
    await deadLetters.discard(globex.id);
    expect((await deadLetters.list()).map(({ id }) => id)).toEqual(['dead']);
  });

  it('a job from before the app had tenants is found by all, and is not queued again', async () => {
    const jobsWith = newQueue();
    const old = await start({ tenant: undefined }, jobsWith({ worker: false }));
    for (const ticket of ['old', 'unwanted'])
      await as('acme', () => old.tools.submit('charge', 1, { ticket }));
    const web = await start({}, jobsWith({ worker: false }));
    await as('acme', () => web.tools.submit('charge', 1, { ticket: 'old' }));
    expect(await as('acme', () => orCode(web.tools.submit('charge', 2, { ticket: 'old' })))).toBe(
      'TICKET_REUSED',
    );
    expect(await as('globex', () => web.tools.cancel('unwanted'))).toBe(true);

    const { reach, payments, resilience } = await start({}, jobsWith());
    await until(async () => (await resilience.countBacklog()) === 0);
    for (const id of EVERYONE) expect((await as(id, () => reach('old'))).result).toBe('nobody');
    expect(payments.runs).toHaveLength(1);
  });

  it('a worker with no tenant option leaves a job that has a tenant to one that has it', async () => {
    const jobsWith = newQueue();
    const web = await start({}, jobsWith({ worker: false }));
    const old = await start({ tenant: undefined }, jobsWith());
    const { ticket } = await as('acme', () => web.tools.submit('charge'));
    await until(() => old.logs.warnings.some((text) => text.includes('this app has no tenant option')));
    for (const asked of [ticket, idOfTicket(ticket, 'acme')])
      expect(await as('acme', () => orCode(old.tools.status(asked)))).toBe('UNKNOWN_TICKET');
    await old.close();
    const { reach } = await start({}, jobsWith());
    expect([(await as('acme', () => reach(ticket))).result, old.payments.runs]).toEqual(['acme', []]);
  });

  it('no tenant reads, cancels, blocks or is given the job of another, whatever they ask', async () => {
    // Names that would meet if they were joined as text, and tickets that imitate another's id.
    const tenants = [undefined, 'a', 'a:b', 'null', 'A', '\ud800', '\ud801'];
    const tickets = [
      'c',
      'b:c',
      'a:b:c',
      ...['a', null].map((id) => idOfTicket(idOfTicket('c', 'a'), id)),
      idOfTicket('c', 'a'),
    ];
    const action = fc.record({
      who: fc.constantFrom(...tenants),
      ticket: fc.constantFrom(...tickets),
      verb: fc.constantFrom('finish', 'wait', 'status', 'status', 'cancel', 'cancel'),
    });
    const ranAs = [];
    const behave = ({ args: [{ owner }] }) => ranAs.push([owner, tenant.current()]) && { owner };
    const { tools, reach } = await start({ behave });
    const model = new Map();

    async function act({ who, ticket, verb }) {
      const name = JSON.stringify([who, ticket]);
      const known = model.get(name);
      if (verb === 'status')
        return expect(await orCode(tools.status(ticket))).toEqual(known ?? 'UNKNOWN_TICKET');
      if (verb === 'cancel') {
        if (known?.state === 'cancelled') return undefined;
        const isWaiting = known && known.state !== 'succeeded';
        if (isWaiting) model.set(name, { state: 'cancelled' });
        return expect(await orCode(tools.cancel(ticket))).toBe(known ? isWaiting : 'UNKNOWN_TICKET');
      }
      if (known)
        return expect(await orCode(tools.submit('charge', 'other', { ticket }))).toBe('TICKET_REUSED');
      await tools.submit('charge', { owner: who }, { ticket, delay: verb === 'wait' ? '1h' : 0 });
      if (verb === 'wait') return model.set(name, expect.objectContaining({ state: 'waiting' }));
      await reach(ticket);
      return model.set(name, { state: 'succeeded', result: { owner: who } });
    }

    for (const each of fc.sample(action, { seed: Number(process.env.TENANT_SEED ?? 1), numRuns: 200 }))
      await as(each.who, () => act(each));
    for (const who of tenants)
      for (const ticket of tickets) await as(who, () => act({ who, ticket, verb: 'status' }));
    expect(ranAs.length).toBeGreaterThan(10);
    expect(ranAs.filter(([owner, actual]) => owner !== actual)).toEqual([]);
  });
}

describe('tenants in memory', () => {
  tenantsOn(() => {
    const store = new MemoryJobStore({ ...jobsSettings(RETRY, 'memoryJobs', 'test'), maxJobs: 1_000 });
    // Each app closes its store, and this one must outlast them.
    afterTest(store.close.bind(store));
    store.close = async () => undefined;
    return (options) => createJobs(jobsSettings({ ...RETRY, ...options }, 'memoryJobs', 'test'), () => store);
  });
});

describeWithRedis('tenants on Redis', () => {
  let redis;
  beforeAll(async () => void (redis = await RedisServer.start()));
  afterAll(() => redis.stop());
  tenantsOn(
    (prefix = randomUUID()) =>
      (options) =>
        bullJobs({ connection: redis.url, prefix, ...RETRY, ...options }),
  );
});

describeWithPostgres('tenants on PostgreSQL', () => {
  let postgres;
  beforeAll(async () => void (postgres = await startPostgres()));
  afterAll(() => postgres.stop());
  const newQueue =
    (prefix = randomUUID()) =>
    (options = {}) =>
      postgresJobs({
        connection: `postgres://test@127.0.0.1:${postgres.port}/postgres`,
        prefix,
        volatile: true,
        ...RETRY,
        ...options,
      });
  tenantsOn(newQueue);

  it.each(['the queue', 'an outbox'])(
    'a transaction that writes to %s keeps tenants apart',
    async (target) => {
      const [jobsWith, pool] = [newQueue(), pgPool(postgres.port, 2)];
      afterTest(() => pool.end());
      const transaction = (sql, values) => pool.query(sql, values);
      const outbox = target === 'an outbox' ? { dialect: 'postgres', query: transaction } : undefined;
      const old = await startAppOnQueue(jobsWith({ worker: false }));
      await old.tools.submit('charge', 1, { ticket: 'old' });
      const web = await startAppOnQueue(jobsWith({ worker: false, outbox }), { tenant });
      for (const id of ['acme', undefined])
        for (const ticket of ['old', 'new'])
          await as(id, () => web.tools.submit('charge', 1, { ticket, transaction }));
      const states = EVERYONE.map((id) => as(id, () => orCode(web.tools.status('new'))));
      expect(await Promise.all(states)).toEqual([{ state: 'queued' }, 'UNKNOWN_TICKET', { state: 'queued' }]);

      const { reach, payments, resilience } = await startAppOnQueue(jobsWith({ outbox }), {
        tenant,
        behave: whoAmI,
      });
      await until(
        async () => !outbox || (await pool.query('select 1 from breakwater_outbox')).rowCount === 0,
      );
      await until(async () => (await resilience.countBacklog()) === 0);
      expect([(await as('acme', () => reach('new'))).result, payments.runs.length]).toEqual(['acme', 3]);
    },
  );
});

describe('a tenant that is switched within one context', () => {
  const context = new AsyncLocalStorage<{ id?: string }>();
  const mutable = { current: () => context.getStore()?.id, runAs: (id, work) => context.run({ id }, work) };
  const switchTo = (id) => void (context.getStore().id = id);
  const start = (options, retry = {}) =>
    startAppOnQueue(memoryJobs({ retry: { delay: 5, ...retry } }), { tenant: mutable, ...options });

  it('is read as each call starts', async () => {
    const input = { '~standard': { version: 1, vendor: 'test', validate: async (value) => ({ value }) } };
    const tries = new Set();
    let isDown = true;
    const behave = ({ tool, args: [owner] }) => {
      if (tool === 'deferring' && isDown) throw refused();
      tries.add(`${tool} of ${owner} as ${mutable.current()}`);
    };
    const one = (owner) => ({ steps: { only: { tool: 'undo', input: owner } } });
    const { tools, payments } = await start({ behave, plans: { one }, tools: { charge: { input } } });
    const submitAs = (id) => {
      switchTo(id);
      return [
        tools.submit('charge', id, { ticket: 'tool' }),
        tools.submitPlan('one', id, { ticket: 'plan' }),
        payments.deferring(id),
      ];
    };
    await context.run({}, () => Promise.all(['a', 'b'].flatMap(submitAs)));
    isDown = false;
    await until(() => tries.size === 6);
    expect(tries).toEqual(
      new Set(['charge', 'undo', 'deferring'].flatMap((tool) => [`${tool} of a as a`, `${tool} of b as b`])),
    );
  });

  it("by a step is not the next step's", async () => {
    const seen = [];
    const behave = () => seen.push(mutable.current()) && switchTo('b');
    const two = () => ({
      steps: { first: { tool: 'charge' }, second: { tool: 'charge', needs: ['first'] } },
    });
    const { tools, reach } = await start({ behave, plans: { two } });
    await mutable.runAs('a', async () => reach((await tools.submitPlan('two')).ticket));
    expect(seen).toEqual(['a', 'a']);
  });

  it("by a plan's function keeps the plan from running", async () => {
    const wrong = () => (switchTo('b'), { steps: { only: { tool: 'charge' } } });
    const { tools, deadLetters, payments } = await start({ plans: { wrong } }, { for: 30 });
    await mutable.runAs('a', () => tools.submitPlan('wrong'));
    await until(async () => (await deadLetters.count()) === 1);
    expect([(await deadLetters.list())[0].error.message, payments.runs]).toEqual([
      expect.stringContaining('switches the tenant'),
      [],
    ]);
  });
});

describe('a wrong tenant option', () => {
  const start = (changes, retry = {}) =>
    startAppOnQueue(memoryJobs({ retry: { delay: 5, ...retry } }), {
      tenant: { ...tenant, ...changes },
      behave: whoAmI,
    });
  const fail = () => {
    throw new Error('no context');
  };

  it.each([
    [{ runAs: undefined }, 'tenant.runAs is missing'],
    [{ current: 'acme' }, 'tenant.current is "acme"'],
  ])('stops the start: %j', (changes, message) => expect(start(changes)).rejects.toThrow(message));

  it.each([
    [fail, 'tenant.current threw: no context'],
    [async () => fail(), 'tenant.current returned a promise'],
    [() => ({ id: 1 }), 'tenant.current returned a value of type object'],
    [() => 7, 'tenant.current returned a value of type number'],
    [() => 'x'.repeat(201), 'tenant.current returned 201 characters'],
  ])('stores nothing, and says why: %#', async (current, message) => {
    const { tools, resilience } = await start({ current });
    for (const call of [() => tools.submit('charge'), () => tools.status('a'), () => tools.cancel('a')])
      expect((await failureOf(call())).message).toContain(message);
    expect(await resilience.findTickets('')).toEqual([]);
  });

  it.each([
    [fail, 'tenant.runAs threw: no context'],
    [(_id, work) => work(), "tenant.current does not give the job's tenant"],
    [(_id, work) => as('globex', work), "tenant.current does not give the job's tenant"],
  ])('runs no job without its tenant, and keeps it for a replay: %#', async (broken, message) => {
    let runAs = broken;
    const { tools, reach, payments, deadLetters } = await start(
      { runAs: (...args) => runAs(...args) },
      { for: 30 },
    );
    const { ticket } = await as('acme', () => tools.submit('charge'));
    await as('acme', () => reach(ticket));
    const [letter] = await deadLetters.list();
    expect([letter, payments.runs]).toMatchObject([
      {
        reason: 'not-runnable',
        mayHaveHappened: false,
        error: { message: expect.stringContaining(message) },
      },
      [],
    ]);
    runAs = as;
    await deadLetters.replay(letter.id);
    expect((await as('acme', () => reach(ticket, ['succeeded']))).result).toBe('acme');
  });

  it.each([
    ['does not return the work', (id, work) => void setImmediate(() => as(id, work)), 0],
    ['calls the work twice', (id, work) => as(id, () => Promise.all([work(), work()])), 0],
    ['throws after the work', (id, work) => as(id, work).then(fail), 1],
  ])('runs the job once if runAs %s', async (_how, runAs, alertCount) => {
    const { tools, reach, payments, alerts } = await start({ runAs });
    const { ticket } = await as('acme', () => tools.submit('charge'));
    expect((await as('acme', () => reach(ticket))).result).toBe('acme');
    expect([payments.runs.length, alerts.length]).toEqual([1, alertCount]);
  });

  describe('by a fake clock', () => {
    useFakeClock();
    it('frees the worker from a runAs that hangs, and does not run its work late', async () => {
      const late = [];
      const runAs = (id, work) => (late.push(work) === 1 ? hang() : as(id, work));
      const { tools, payments } = await start({ runAs });
      await as('acme', () => tools.submit('charge'));
      await advance(29_000);
      expect(payments.runs).toEqual([]);
      await advance(2_000);
      await as('acme', late[0]);
      expect(payments.runs).toHaveLength(1);
    });
  });
});
