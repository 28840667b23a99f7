import { expect, it } from '@jest/globals';
import { DeadLetters, memoryJobs } from 'nestjs-breakwater/jobs';
import { Tool, ToolExecutor, ToolsModule } from 'nestjs-breakwater/tools';
import { EMPTY, Observable, of } from 'rxjs';
import { advance, outage, refused, useFakeClock } from '../../../../libs/test-kit/src/fixtures.js';
import { startContext } from '../../../../libs/test-kit/src/nest-app.js';

class Reports {
  runs = 0;

  @Tool('observable') observable(values): Observable<unknown> {
    return values.length > 0 ? of(...values) : EMPTY;
  }

  @Tool('generator') async *generator(values) {
    yield* values;
  }

  @Tool('plain') async plain() {
    this.runs += 1;
  }
}

useFakeClock();

async function start() {
  const { app } = await startContext({
    resilience: { jobs: memoryJobs() },
    imports: [ToolsModule.register()],
    providers: [Reports],
  });
  return { tools: app.get(ToolExecutor), reports: app.get(Reports), deadLetters: app.get(DeadLetters) };
}

it.each([
  ['observable', [1, 2], 2],
  ['observable', [], undefined],
  ['generator', [1, 2], [1, 2]],
])('reads a queued %s of %j to its end', async (tool, values, result) => {
  const { tools } = await start();
  const { ticket } = await tools.submit(tool, values);
  await advance();
  expect(await tools.status(ticket)).toEqual({ state: 'succeeded', result });
});

it.each([
  ['is refused before the method', () => Promise.reject(refused()), 1, undefined],
  ['fails in doubt before the method', () => Promise.reject(outage()), 0, 'in-doubt'],
  ['has a bug before the method', () => Promise.reject(new TypeError('A bug')), 0, 'permanent'],
  ['is refused after the method', (method) => method().then(() => Promise.reject(refused())), 1, 'in-doubt'],
  [
    'has a bug after the method',
    (method) => method().then(() => Promise.reject(new TypeError('A bug'))),
    1,
    'in-doubt',
  ],
])("when another library's wrapper %s, runs the method at most once", async (_, wrapper, runs, reason) => {
  const { tools, reports, deadLetters } = await start();
  const method = reports.plain.bind(reports);
  reports.plain = () => {
    reports.plain = method;
    return wrapper(method);
  };
  const { ticket } = await tools.submit('plain');
  await advance(5_000);
  expect([reports.runs, (await deadLetters.get(ticket))?.reason]).toEqual([runs, reason]);
});
