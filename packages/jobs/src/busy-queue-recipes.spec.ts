// Runs the recipes of docs/durable-work/busy-queues.md as they are written.
import { afterAll, expect, it } from '@jest/globals';
import { createFetch } from 'nestjs-breakwater/http';
import { Tool, ToolExecutor, ToolsModule } from 'nestjs-breakwater/tools';
import { DataSource } from 'typeorm';
import { afterTest, refused, startServer, until } from '../../../libs/test-kit/src/fixtures.js';
import { jobsAt } from '../../../libs/test-kit/src/jobs-app.js';
import { fromManual } from '../../../libs/test-kit/src/manual.js';
import { startContext } from '../../../libs/test-kit/src/nest-app.js';
import { describeWithPostgres, startPostgres } from '../../../libs/test-kit/src/postgres.js';
import { describeOnEachQueue, startQueue } from '../../../libs/test-kit/src/queues.js';
import { typeOrmSource } from '../../../libs/test-kit/src/sql-clients.js';

const MODULES = {
  'nestjs-breakwater/http': { createFetch },
  'nestjs-breakwater/tools': { Tool, ToolExecutor },
  typeorm: { DataSource },
};
const recipe = (name) => fromManual('durable-work/busy-queues.md', name, MODULES);

async function start(jobs, providers) {
  return (await startContext({ resilience: { jobs }, imports: [ToolsModule.register()], providers })).app;
}

describeOnEachQueue('the recipe for webhooks', () => {
  it('delivers to other endpoints while one hangs, and again to one that failed', async () => {
    const jobs = jobsAt((await startQueue()).url, { drainFor: 0 });
    const tools = (await start(jobs, [recipe('WebhookSender')])).get(ToolExecutor);
    const [hanging, flaky] = [(await startServer()).always('hang'), (await startServer()).next(503)];
    const deliver = ({ url }, id) => tools.submit('deliver', { id, endpoint: url, body: '{}' });
    await Promise.all(Array.from({ length: 30 }, (_, index) => deliver(hanging, `h${index}`)));
    const { ticket } = await deliver(flaky, 'f1');
    await until(async () => (await tools.status(ticket)).state === 'succeeded');
    expect([hanging.calls, flaky.requests.map(({ headers }) => headers['webhook-id'])]).toEqual([
      2,
      ['f1', 'f1'],
    ]);
  });
});

describeWithPostgres('the recipe for events in order', () => {
  let appDatabase;
  afterAll(() => appDatabase?.stop());

  describeOnEachQueue('with changes that race', () => {
    it("publishes each order's events in the order of its commits, and none that was rolled back", async () => {
      const queue = await startQueue();
      const isShared = queue.url.startsWith('postgres:');
      const { port } = isShared ? queue : (appDatabase ??= await startPostgres());
      const dataSource = await typeOrmSource('postgres', port, 6);
      afterTest(() => dataSource.destroy());
      // The trigger runs at the commit, and notes the true order or refuses the change.
      await dataSource.query(`create table orders (id text primary key, status text);
        create table changes (place serial, id text, status text check (status <> 'bad'));
        create function note() returns trigger language plpgsql
          as $$ begin insert into changes (id, status) values (new.id, new.status); return null; end $$;
        create constraint trigger note after update on orders initially deferred for each row execute function note();
        insert into orders values ('a'), ('b'), ('c')`);
      const outbox = { dialect: 'postgres', query: (sql, values) => dataSource.query(sql, values) };
      const published = [];
      let tries = 0;
      const publish = async (event) => {
        if (++tries % 4 === 0) throw refused();
        published.push(event);
      };
      const OrderEvents = recipe('OrderEvents');
      const app = await start(jobsAt(queue.url, { retry: { delay: 10 }, ...(!isShared && { outbox }) }), [
        OrderEvents,
        { provide: DataSource, useValue: dataSource },
        { provide: 'BROKER', useValue: { publish } },
      ]);

      const statuses = ['1', '2', 'bad', '3', '4', '5', '6'];
      await Promise.allSettled(
        ['a', 'b', 'c'].flatMap((id) => statuses.map((status) => app.get(OrderEvents).setStatus(id, status))),
      );
      await until(() => published.length === 18);
      expect(published.toSorted((a, b) => a.orderId.localeCompare(b.orderId))).toEqual(
        await dataSource.query('select id as "orderId", status from changes order by id, place'),
      );
    });
  });
});
