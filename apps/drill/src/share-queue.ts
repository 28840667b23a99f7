// Times one tenant's checkouts on an idle queue, and again while another has 5,000 webhooks for an endpoint that
// hangs and a background batch of 5,000.
import { setTimeout as sleep } from 'node:timers/promises';
import { ToolExecutor } from 'nestjs-breakwater/tools';
import { percentile } from '../../../libs/load/src/index.js';
import { FlakyServer } from '../../../libs/servers/src/flaky-server.js';
import { Setting, SETTING_OPTIONS } from './setting/setting.js';
import { runAs, startShopApp, WEBHOOKS_AT_ONCE } from './tenants/shop-app.js';
import { inParallel, report } from './twice/crew.js';

const BACKLOG = 5_000;
const CHECKOUTS = 20;
const REQUEST_MS = 100;
const MAX_RATIO = 2;
const GIVE_UP_AFTER_MS = 10_000;

/** The median and the longest time from submit to result. */
async function timeCheckouts(tools: ToolExecutor): Promise<[number, number]> {
  const times: number[] = [];
  while (times.length < CHECKOUTS) {
    const start = performance.now();
    const { ticket } = await tools.submitPlan('checkout');
    while ((await tools.status(ticket)).state !== 'succeeded') {
      if (performance.now() - start > GIVE_UP_AFTER_MS) throw new Error('A checkout took over 10 s');
      await sleep(10);
    }
    times.push(Math.round(performance.now() - start));
  }
  return [percentile(times, 0.5), Math.max(...times)];
}

async function play(store: string): Promise<{ figures: object; isWell: boolean }> {
  const setting = await Setting.start({ store, 'freeze-seconds': SETTING_OPTIONS['freeze-seconds'].default });
  const dependency = (await FlakyServer.start()).always(({ url }) =>
    url === '/hook' ? 'hang' : { delayMs: REQUEST_MS },
  );
  const timesSeen = (path: string): number => dependency.requests.filter(({ url }) => url === path).length;
  const app = await startShopApp(setting.storeUrl, dependency.url);
  try {
    const tools = app.get(ToolExecutor);
    const [idle] = await runAs('quiet', () => timeCheckouts(tools));
    await runAs('noisy', async () => {
      await inParallel(BACKLOG, 50, () => tools.submit('deliver', '/hook'));
      await inParallel(BACKLOG, 50, () => tools.submit('export', '/export'));
    });
    const exportedBefore = timesSeen('/export');
    const [busy, slowest] = await runAs('quiet', () => timeCheckouts(tools));
    const [hanging, exported] = [dependency.mostHanging, timesSeen('/export')];
    const ratio = +(slowest / idle).toFixed(2);
    // The batch must have run beside every checkout, or the drill has shown nothing.
    const wasBusy = hanging === WEBHOOKS_AT_ONCE && exported > exportedBefore && exported < BACKLOG;
    return {
      figures: {
        'idle, ms': idle,
        'busy, ms': busy,
        'slowest, ms': slowest,
        'slowest to idle': ratio,
        hanging,
        exported,
      },
      isWell: wasBusy && ratio <= MAX_RATIO,
    };
  } finally {
    await app.close();
    await Promise.all([dependency.stop(), setting.stop()]);
  }
}

const [redis, postgres] = [await play('redis'), await play('postgres')];
report({ redis: redis.figures, postgres: postgres.figures }, redis.isWell && postgres.isWell);
