// Whose note it is, and how long it lasts: in jobs, plans, deferred calls, keyed requests and messages.
import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import { Body, Controller, Post } from '@nestjs/common';
import {
  Consumer,
  Fallback,
  IdempotencyRecords,
  Idempotent,
  ResilienceService,
  Retry,
} from 'nestjs-breakwater';
import { bullJobs, DeadLetters } from 'nestjs-breakwater/jobs';
import { postgresJobs } from 'nestjs-breakwater/postgres';
import { ToolExecutor, ToolsModule } from 'nestjs-breakwater/tools';
import { Bank } from '../../../../libs/test-kit/src/bank.js';
import { describeWithRabbitmq, startRabbitmq } from '../../../../libs/test-kit/src/brokers.js';
import { consuming, rabbitmqSource } from '../../../../libs/test-kit/src/event-brokers.js';
import { gate, refused, until } from '../../../../libs/test-kit/src/fixtures.js';
import { Payments } from '../../../../libs/test-kit/src/jobs-app.js';
import { ADAPTERS, startApp, startContext } from '../../../../libs/test-kit/src/nest-app.js';
import { describeWithPostgres } from '../../../../libs/test-kit/src/postgres.js';
import { describeWithRedis, startRedis } from '../../../../libs/test-kit/src/redis.js';

const bug = () => new TypeError('A bug after the commit');

class Deferring {
  @Fallback({ defer: true, value: 'queued' })
  @Retry({ idempotent: true, maxAttempts: 2, delay: 1 })
  async credit() {
    await this.behave();
  }
}

function testJobs(bank, openQueue) {
  async function start(behave, { plans, ...options } = {}) {
    const { app, resilience } = await startContext({
      resilience: {
        store: bank.newStore(),
        jobs: await openQueue({ prefix: bank.prefix, retry: { delay: 20 }, ...options }),
      },
      imports: [ToolsModule.register({ plans })],
      providers: [Payments, Deferring],
    });
    bank.resilience = resilience;
    const [tools, payments] = [app.get(ToolExecutor), Object.assign(app.get(Payments), { behave })];
    const reach = async (ticket, state) => {
      await until(async () => (await resilience.jobState(ticket)) === state);
      return state && tools.status(ticket);
    };
    const deferring = Object.assign(app.get(Deferring), { behave });
    return { tools, payments, deferring, reach, deadLetters: app.get(DeadLetters) };
  }

  it('runs a job again after a lost COMMIT, and gives the first result', async () => {
    let runs = 0;
    const { tools, reach } = await start(() => bank.credit(`run ${++runs}`));
    for (let each = 0; each < 4; each++) bank.loseNextCommit();
    const { result } = await reach((await tools.submit('sync', {})).ticket, 'succeeded');
    expect([runs, result.what, await bank.credits()]).toEqual([5, 'run 1', ['run 1']]);
  });

  it("does not let a loop that catches its errors succeed with a neighbour's result", async () => {
    let runs = 0;
    const { tools, reach, deadLetters } = await start(async () => {
      const isFirst = ++runs === 1;
      for (const item of ['a', 'b']) {
        const credit = isFirst && item === 'a' ? Promise.reject(refused()) : bank.credit(item);
        await credit.catch(() => undefined);
      }
      if (isFirst) throw refused();
    });
    const { ticket } = await tools.submit('sync', {});
    await reach(ticket, 'dead');
    expect([runs, (await deadLetters.get(ticket)).error.message]).toEqual([
      2,
      expect.stringContaining('used twice'),
    ]);
  });

  it("keeps a dead letter's note however long it waits, until its job is gone", async () => {
    const { tools, payments, reach, deadLetters } = await start(() => bank.credit('first'));
    const ticket = "it's \0 $1";
    bank.loseNextCommit();
    await tools.submit('charge', {}, { ticket });
    await reach(ticket, 'dead');
    await bank.age('400 days');
    await bank.store.notes.clean();
    payments.behave = () => bank.credit('replay').then(() => Promise.reject(bug()));
    await deadLetters.replay(ticket);
    await until(() => payments.runs.length === 2);
    await reach(ticket, 'dead');
    expect(await bank.credits()).toEqual(['first']);

    await deadLetters.discard(ticket);
    payments.behave = () => bank.credit('new work');
    await tools.submit('charge', {}, { ticket });
    await reach(ticket, 'succeeded');
    await bank.age('2 days');
    await bank.store.notes.clean();
    expect([await bank.credits(), await bank.countNotes()]).toEqual([['first', 'new work'], 1]);
  });

  it('gives each step and each compensation its own note, though all use one tool', async () => {
    const step = (input, needs) => ({ tool: 'sync', input, needs, compensate: 'sync' });
    const steps = { a: step('a', []), b: step('b', ['a']), c: { tool: 'charge', needs: ['b'] } };
    const plans = { order: () => ({ steps }) };
    const behave = async ({ tool, args: [input], idempotencyKey }) => {
      if (tool === 'charge') throw bug();
      if (payments.runs.filter((run) => run.idempotencyKey === idempotencyKey).length === 1)
        bank.loseNextCommit();
      await bank.credit(typeof input === 'string' ? input : `undo ${input.input}`);
    };
    const { tools, payments } = await start(behave, { plans });
    await tools.submitPlan('order', {});
    await until(async () => (await bank.resilience.countBacklog()) === 0);
    expect([await bank.credits(), payments.runs.length]).toEqual([['a', 'b', 'undo b', 'undo a'], 9]);
  });

  it('lets a deferred call find the note that it wrote before', async () => {
    let runs = 0;
    const { deferring, deadLetters } = await start(() => bank.credit(`run ${++runs}`));
    for (let each = 0; each < 2; each++) bank.loseNextCommit();
    expect(await deferring.credit()).toBe('queued');
    await until(async () => (await bank.resilience.countBacklog()) === 0);
    expect([runs, await deadLetters.count()]).toEqual([3, 0]);
    expect(await bank.credits()).toEqual(['run 1']);
  });

  it('does not take the second of two deferred calls for a repeat of the first', async () => {
    let isDown = true;
    const behave = async ({ tool, args: [what] }) => {
      if (tool !== 'deferring') return [await payments.deferring('a'), await payments.deferring('b')];
      if (isDown) throw refused();
      return bank.credit(what);
    };
    const { tools, payments, deadLetters } = await start(behave);
    await tools.call('charge', {});
    isDown = false;
    await until(async () => (await bank.resilience.countBacklog()) === 0);
    const letters = await deadLetters.list();
    expect([letters.length, (await bank.credits()).length]).toEqual([1, 1]);
    expect(letters[0].error.message).toContain('used twice');
  });
}

function testRequests(bank, adapter) {
  async function start(behave, setUp) {
    @Controller()
    class Credits {
      @Post()
      @Idempotent({ key: (request) => request.headers.key })
      @Retry({ idempotent: true, maxAttempts: 1 })
      credit(@Body() { what }) {
        return behave(what);
      }
    }
    const { app, get } = await startApp(adapter, {
      controllers: [Credits],
      setUp,
      resilience: { store: bank.newStore() },
    });
    bank.resilience = app.get(ResilienceService);
    const records = app.get(IdempotencyRecords);
    const name = { operation: 'Credits.credit', key: 'k' };
    /** Resolves once the record is stored or freed. */
    const post = async (what, headers = { key: 'k' }) => {
      const init = {
        headers: { 'content-type': 'application/json', ...headers },
        body: JSON.stringify({ what }),
      };
      const answer = await get('/', { method: 'POST', ...init });
      await until(async () => (await records.find(name))?.state !== 'running');
      return answer;
    };
    return { post, records, name };
  }

  it('keeps the note of a request whose failure freed its record', async () => {
    const { post, records, name } = await start((what) => bank.credit(what));
    bank.loseNextCommit();
    expect([(await post('a')).status, await records.find(name)]).toEqual([503, undefined]);
    await bank.age('6 days');
    await bank.store.notes.clean();
    expect((await post('a')).body.what).toBe('a');
    await bank.age('6 days');
    await bank.store.notes.clean();
    expect([await bank.credits(), await bank.countNotes()]).toEqual([['a'], 1]);
  });

  it.each([
    ['another body', ['b'], 'IDEMPOTENCY_KEY_REUSED'],
    ['another caller', ['a', { key: 'k', 'x-forwarded-host': 'other.example' }], 'IDEMPOTENCY_OTHER_CALLER'],
  ])(
    'refuses %s that meets such a note, and still answers its own request',
    async (_title, request, code) => {
      // With a user it is no webhook, so an ordinary 422 would be kept as the answer.
      const canActivate = (context) => Boolean((context.switchToHttp().getRequest().user = { id: 'ann' }));
      const { post } = await start(
        (what) => bank.credit(what),
        (app) => app.useGlobalGuards({ canActivate }),
      );
      bank.loseNextCommit();
      await post('a');
      const { status, body } = await post(...request);
      expect([status, body.error.code, (await post('a')).body.what]).toEqual([422, code, 'a']);
      expect(await bank.credits()).toEqual(['a']);
    },
  );

  it('takes a key for new work once its record has expired or been released', async () => {
    const { post, records, name } = await start((what) => bank.credit(what));
    await post('first');
    await bank.age('8 days');
    await post('after the expiry');
    await records.release(name);
    bank.loseNextCommit();
    await post('after a release');
    await bank.age('8 days');
    await post('after a freed record');
    for (const what of ['no key', 'no key']) await post(what, {});
    expect(await bank.credits()).toEqual([
      'first',
      'after the expiry',
      'after a release',
      'after a freed record',
      'no key',
      'no key',
    ]);
    await bank.rows('update breakwater.notes set expires_at = now()');
    await bank.store.notes.clean();
    // Only the note whose record is still there.
    expect(await bank.countNotes()).toBe(1);
  });

  it('makes one credit when a stalled request goes on after another has taken its key over', async () => {
    const stalled = gate();
    let runs = 0;
    const { post } = await start((what) =>
      ++runs === 1 ? stalled.promise.then(() => bank.credit(what)) : bank.credit(what),
    );
    const first = post('a');
    await until(() => runs === 1);
    await bank.rows("update breakwater.records set lease_end = now(), claimant = 'stalled'");
    const second = await post('a');
    stalled.open();
    expect([(await first).body, await bank.credits()]).toEqual([second.body, ['a']]);
  });
}

function testEvents(bank) {
  let broker;
  beforeAll(async () => void (broker = await startRabbitmq()));
  afterAll(() => broker.stop());

  async function start(...decoratorsOfEach) {
    const [source, results] = [await rabbitmqSource(broker.url), []];
    const handlers = decoratorsOfEach.map((decorators) => [
      [Consumer({ retry: { delay: 10 } }), ...decorators, Retry({ idempotent: true, maxAttempts: 1 })],
      async ({ what, user }, context) => {
        Object.assign(context, { user });
        results.push(await bank.credit(what));
      },
    ]);
    const { service, logs } = await consuming(source, handlers, { store: bank.newStore() });
    bank.resilience = service.get(ResilienceService);
    const sendKeyless = (data) =>
      source.channel.sendToQueue(source.name, Buffer.from(JSON.stringify({ pattern: source.name, data })));
    return { source, results, logs, sendKeyless };
  }

  it('credits a message once for each handler, through a lost COMMIT and a second delivery, for 30 days', async () => {
    const { source, results } = await start([], []);
    const deliver = async (what, key) => {
      const expected = results.length + 2;
      await source.send({ what }, { 'idempotency-key': key });
      await until(() => results.length === expected);
    };
    bank.loseNextCommit();
    await deliver('a', 'one');
    await bank.age('29 days');
    await deliver('a copy', 'one');
    await deliver('b', 'two');
    await bank.age('2 days');
    await deliver('c', 'one');
    expect([await bank.credits(), await source.deadLetters()]).toEqual([['a', 'a', 'b', 'b', 'c', 'c'], []]);
  });

  it('gives no user the result of another who chose the same key', async () => {
    const { source, results } = await start([]);
    for (const user of ['ann', 'bob']) await source.send({ what: user, user }, { 'idempotency-key': 'k' });
    await until(() => results.length === 2);
    expect((await bank.credits()).toSorted()).toEqual(['ann', 'bob']);
  });

  it('throws for a message that has no key', async () => {
    const { source, logs, sendKeyless } = await start([]);
    sendKeyless({ what: 'a' });
    await until(async () => (await source.deadLetters()).length === 1 && logs.errors.length > 0);
    expect(JSON.stringify(logs.errors)).toContain('no idempotency-key header');
    expect(await bank.credits()).toEqual([]);
  });

  it('takes the key of @Idempotent for such a message', async () => {
    const { results, sendKeyless } = await start([Idempotent({ key: ({ what }) => what })]);
    bank.loseNextCommit();
    sendKeyless({ what: 'a' });
    await until(() => results.length === 1);
    expect(await bank.credits()).toEqual(['a']);
  });
}

describeWithPostgres('the owner of a note', () => {
  const bank = new Bank();
  describe('with jobs on PostgreSQL', () => {
    testJobs(bank, (options) => postgresJobs({ connection: bank.url, ...options }));
  });
  describeWithRedis('with jobs on Redis', () =>
    testJobs(bank, async (options) => bullJobs({ connection: (await startRedis()).url, ...options })),
  );
  describe.each(ADAPTERS)('in a keyed request on %s', (adapter) => {
    testRequests(bank, adapter);
  });
  describeWithRabbitmq('in an event', () => testEvents(bank));
});
