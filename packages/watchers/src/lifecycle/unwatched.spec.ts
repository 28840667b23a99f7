// With `watch: false` nothing is patched, so every run that is not declared idempotent is in doubt.
import { beforeAll, describe, expect, it } from '@jest/globals';
import { Controller, Get, Post } from '@nestjs/common';
import { Coalesce, Consumer, Idempotent, Retry } from 'nestjs-breakwater';
import { bullJobs, DeadLetters } from 'nestjs-breakwater/jobs';
import { Tool, ToolExecutor, ToolsModule } from 'nestjs-breakwater/tools';
import { freePort } from '../../../../libs/servers/src/free-port.js';
import { describeWithRabbitmq, startRabbitmq } from '../../../../libs/test-kit/src/brokers.js';
import { consuming, rabbitmqSource } from '../../../../libs/test-kit/src/event-brokers.js';
import { afterTest, gate, until } from '../../../../libs/test-kit/src/fixtures.js';
import { startApp, startContext } from '../../../../libs/test-kit/src/nest-app.js';
import { runProcess } from '../../../../libs/test-kit/src/processes.js';
import { describeWithRedis, startRedis } from '../../../../libs/test-kit/src/redis.js';

const resilience = { watch: false };
let deadPort;
beforeAll(async () => void (deadPort = await freePort()));

/** Methods that count their runs and are then refused, which watchers would prove harmless. */
function refusedMethods() {
  const runs = {};
  const run = (name) => ((runs[name] = (runs[name] ?? 0) + 1), fetch(`http://127.0.0.1:${deadPort}`));
  return { runs, run };
}

describe('in a process of its own', () => {
  it.each(['esm', 'commonjs'])('watch: false changes no built-in and no client in %s', async (format) => {
    expect(await runProcess('unwatched', format, 'unwatched', String(deadPort))).toEqual({
      runs: { bare: 1, idempotent: 3, madeByHand: 1, madeEarly: [1, 1], policy: 1 },
      timedOut: 504,
      changed: [],
    });
  });

  it('the same comparison finds the patches of the default', async () => {
    const { runs, changed } = await runProcess('unwatched', 'esm', 'watched', String(deadPort));
    expect(runs).toEqual({ bare: 3, idempotent: 3, madeByHand: 3, madeEarly: [3, 3], policy: 3 });
    expect(changed).toEqual(
      expect.arrayContaining([
        'Promise.all',
        'AbortController.prototype.abort',
        'net.Socket.prototype.write',
        'binding spawn_sync.spawn',
        'process.emit',
        'pg.Client.prototype.query',
      ]),
    );
    expect(changed.filter((key) => key.startsWith('Object.'))).toEqual([]);
  });
});

it('a GET handler is not taken for idempotent, and the warning gives the fix', async () => {
  const { runs, run } = refusedMethods();
  @Controller()
  class Routes {
    @Get('guessed') @Retry({ delay: 1 }) async guessed() {
      return run('guessed');
    }
    @Get('declared') @Retry({ delay: 1, idempotent: true }) async declared() {
      return run('declared');
    }
  }
  const { get, logs } = await startApp('express', { controllers: [Routes], resilience });
  await Promise.all([get('/guessed'), get('/declared')]);
  expect(runs).toEqual({ guessed: 1, declared: 3 });
  expect(logs.warnings).toContainEqual(expect.stringMatching(/guessed.*watch: false.*idempotent: true/));
});

it('@Idempotent keeps the key of a failed handler, unless that is declared idempotent', async () => {
  const { runs, run } = refusedMethods();
  @Controller()
  class Routes {
    @Post('bare') @Idempotent({ scope: false }) async bare() {
      return run('bare');
    }
    @Post('declared')
    @Idempotent({ scope: false })
    @Retry({ maxAttempts: 1, idempotent: true })
    async declared() {
      return run('declared');
    }
  }
  const settings = { ...resilience, idempotency: { volatile: true } };
  const { get } = await startApp('express', { controllers: [Routes], resilience: settings });
  for (const path of ['/bare', '/bare', '/declared', '/declared'])
    await get(path, { method: 'POST', headers: { 'idempotency-key': path.slice(1) } });
  expect(runs).toEqual({ bare: 1, declared: 2 });
});

it('a request joins no shared run, since it may have written after that began', async () => {
  const [answer, started] = [gate(), []];
  @Controller()
  class Routes {
    @Get() @Coalesce({ key: () => 'all' }) async read() {
      started.push(true);
      await answer.promise;
    }
  }
  const { get } = await startApp('express', { controllers: [Routes], resilience });
  const responses = Promise.all([get('/'), get('/')]);
  await until(() => started.length === 2);
  answer.open();
  expect((await responses).map(({ status }) => status)).toEqual([200, 200]);
});

describeWithRedis('a job', () => {
  it('is tried again only if it is declared idempotent', async () => {
    const { runs, run } = refusedMethods();
    class Tools {
      @Tool('bare', { queue: { maxTries: 2 } }) async bare() {
        return run('bare');
      }
      @Tool('declared', { idempotent: true, retry: { maxAttempts: 1 }, queue: { maxTries: 2 } })
      async declared() {
        return run('declared');
      }
    }
    const jobs = bullJobs({ connection: (await startRedis()).url, prefix: 'test', retry: { delay: 20 } });
    const { app } = await startContext({
      resilience: { ...resilience, jobs },
      imports: [ToolsModule.register({})],
      providers: [Tools],
    });
    const letters = [];
    for (const name of ['bare', 'declared']) {
      const { ticket } = await app.get(ToolExecutor).submit(name, {});
      await until(async () => (await app.get(ToolExecutor).status(ticket)).state === 'dead');
      await until(() =>
        app
          .get(DeadLetters)
          .get(ticket)
          .then(Boolean, () => false),
      );
      letters.push(await app.get(DeadLetters).get(ticket));
    }
    expect([runs, letters[0].reason]).toEqual([{ bare: 1, declared: 2 }, 'in-doubt']);
  });
});

describeWithRabbitmq('an event', () => {
  it('is tried again only if its handler is declared idempotent', async () => {
    const broker = await startRabbitmq();
    afterTest(() => broker.stop());
    const { runs, run } = refusedMethods();
    const consumer = () => Consumer({ retry: { delay: 5 } });
    const [bare, declared] = [await rabbitmqSource(broker.url), await rabbitmqSource(broker.url)];
    await consuming(bare, [[[consumer()], () => run('bare')]], resilience);
    const failOnce = () => (runs.declared ? void (runs.declared += 1) : run('declared'));
    await consuming(
      declared,
      [[[Retry({ maxAttempts: 1, idempotent: true }), consumer()], failOnce]],
      resilience,
    );
    await Promise.all([bare.send({}), declared.send({})]);
    await until(async () => (await bare.deadLetters()).length > 0 && runs.declared === 2);
    const letters = await bare.deadLetters();
    expect([runs, letters[0].headers['x-breakwater-reason']]).toEqual([{ bare: 1, declared: 2 }, 'in-doubt']);
  });
});
