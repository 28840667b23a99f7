import { describe, expect, it } from '@jest/globals';
import { Controller, NotFoundException, Post } from '@nestjs/common';
import { ResilienceService } from 'nestjs-breakwater';
import { memoryJobs } from 'nestjs-breakwater/jobs';
import { rehearse } from 'nestjs-breakwater/testing';
import { Tool, ToolExecutor, ToolsModule } from 'nestjs-breakwater/tools';
import { gate, hang, refused, startServer, until } from '../../../libs/test-kit/src/fixtures.js';
import { ADAPTERS, startApp, startContext } from '../../../libs/test-kit/src/nest-app.js';
import { queryName } from './query-name.js';

const POLICY = { timeout: '1m' };
const rulesOf = ({ findings }) => findings.map(({ rule }) => rule);

async function open() {
  const [{ app, resilience }, server] = [await startContext({}), await startServer()];
  const send = (path) => resilience.execute(POLICY, () => fetch(server.url + path, { method: 'POST' }));
  const count = (path) => server.requests.filter(({ url }) => url === path).length;
  return { app, server, send, count };
}

describe('work that an earlier run left behind is no repeat:', () => {
  it.each(ADAPTERS)('a timer, on %s', async (adapter) => {
    const server = await startServer();
    const save = () => resilience.execute(POLICY, () => fetch(server.url, { method: 'POST' }));
    let [timer, flushed] = [undefined, undefined];
    @Controller()
    class Drafts {
      @Post() async edit() {
        // The timer of the previous request fires during this one.
        if (timer) {
          flushed = gate();
          timer.open();
          await flushed.promise;
        }
        const due = (timer = gate());
        void due.promise.then(() => setTimeout(() => void save().then(flushed.open, flushed.open)));
        await resilience.execute(POLICY, () => fetch(`${server.url}/draft`));
        await save();
      }
    }
    const { app, post } = await startApp(adapter, { controllers: [Drafts] });
    const resilience = app.get(ResilienceService);
    await post('/');
    const report = await rehearse(app, () => post('/'), { patience: '1s' });
    expect([report.rows.map(({ step }) => step.split(' (')[0]), report.findings]).toEqual([
      [...Array(3).fill('GET /draft'), ...Array(3).fill('POST /')],
      [],
    ]);
  });

  it('a timer of a scenario that makes no request', async () => {
    const { app, send, count } = await open();
    const pending = [];
    let runs = 0;
    const report = await rehearse(app, async () => {
      // The timers fire only from the first fault on, so the runs with no fault never see them.
      if (++runs > 2) await Promise.all(pending.splice(0).map((fire) => fire()));
      const due = gate();
      const saved = due.promise.then(() => send('/save')).catch(() => undefined);
      pending.push(() => (due.open(), saved));
      await send('/save');
    });
    expect([report.findings, count('/save') > 3]).toEqual([[], true]);
  });

  it('a queued job', async () => {
    const server = await startServer();
    const charge = () => fetch(server.url, { method: 'POST' });
    const busy = gate();
    let [runs, charged] = [0, 0];
    class Jobs {
      @Tool('wait') async wait() {
        await busy.promise;
      }
      @Tool('charge') async charge() {
        await charge();
        charged += 1;
      }
    }
    const { app, resilience } = await startContext({
      imports: [ToolsModule.register()],
      providers: [Jobs],
      resilience: { jobs: memoryJobs({ concurrency: 1, drainFor: 0 }) },
    });
    const tools = app.get(ToolExecutor);
    await tools.submit('wait');
    const report = await rehearse(app, async () => {
      if (++runs <= 2) await tools.submit('charge');
      // The last run loses a response. The worker gets to the jobs of the first two only now.
      if (runs === 5) busy.open();
      if (runs === 5) await until(() => charged === 2);
      await resilience.execute(POLICY, charge);
    });
    expect([report.findings, charged]).toEqual([[], 2]);
  });
});

describe('a check of the data', () => {
  const transferOn = (send) => () => send('/debit').then(() => send('/credit'));

  it('finds a debit with no credit once, and can be accepted', async () => {
    const { app, server, send, count } = await open();
    const options = { beforeEach: () => server.reset(), check: () => count('/debit') === count('/credit') };
    const { findings } = await rehearse(app, transferOn(send), options);
    expect(findings).toMatchObject([
      {
        rule: 'broken',
        message: 'The check failed after POST /debit took effect: It returned false.',
        occurrences: [{ fault: 'answer lost' }, { fault: 'down' }, { fault: 'hangs' }],
      },
    ]);
    expect(rulesOf(await rehearse(app, transferOn(send), { ...options, accept: ['broken'] }))).toEqual([]);
  });

  it('blames no run for what an earlier one broke, and says which it could not judge', async () => {
    const { app, send, count } = await open();
    const report = await rehearse(app, transferOn(send), {
      check: () => expect(count('/credit')).toBe(count('/debit')),
    });
    expect(report).toMatchObject({
      findings: [{ occurrences: [{ fault: 'answer lost' }] }],
      uncheckedRuns: 3,
    });
    expect(report.toMarkdown()).toMatch(/Expected: 3 Received: 2[^]*3 runs began on broken data/);
  });

  it.each(['check', 'beforeEach'])('says after which fault %s did not finish', async (hook) => {
    const { app, send } = await open();
    let hasLeaked = false;
    const leaking = () => send('/debit').catch(() => (hasLeaked = true));
    await expect(rehearse(app, leaking, { [hook]: () => (hasLeaked ? hang() : undefined) })).rejects.toThrow(
      `${hook} did not finish within 10000 ms, after the fault "down" at POST /debit`,
    );
  });

  it('must pass with no fault', async () => {
    const { app, send } = await open();
    await expect(rehearse(app, () => send('/'), { check: () => false })).rejects.toThrow(
      /with no fault, check failed/,
    );
  });

  it('is given the response, and is run again if its own connection failed', async () => {
    const { app, send } = await open();
    const statuses = [];
    const check = (response) => {
      if (statuses.push(response?.status) === 3) throw refused();
    };
    expect(rulesOf(await rehearse(app, () => send('/'), { check }))).toEqual([]);
    expect(statuses).toEqual([200, 200, ...Array(4).fill(undefined)]);
  });
});

it('finds an outage that is thrown as a 4xx, but not a 4xx that is given with no fault too', async () => {
  const { app, send } = await open();
  const hiding = () => send('/').catch(() => Promise.reject(new NotFoundException()));
  const refusing = () =>
    send('/').then(
      () => ({ status: 404 }),
      () => ({ status: 404 }),
    );
  expect([rulesOf(await rehearse(app, hiding)), rulesOf(await rehearse(app, refusing))]).toEqual([
    ['misleading'],
    [],
  ]);
});

it.each([
  ['SELECT "public"."orders"."id" FROM "public"."orders" WHERE id = $1', 'SELECT orders'],
  ['select count(*) from (select id from items offset $1) as sub', 'SELECT items'],
  ['select extract(day from created), (select 1 from items) from orders', 'SELECT orders'],
  ["/* from here */ select 'from there', a is distinct from b from orders", 'SELECT orders'],
  ['select next_invoice($1)', 'SELECT next_invoice()'],
  ['select 1', 'SELECT'],
  ['set search_path = shop', 'SET'],
  ["select 'unclosed", undefined],
])('names %s', (sql, name) => {
  expect(queryName(sql, 'postgres')).toBe(name);
});
