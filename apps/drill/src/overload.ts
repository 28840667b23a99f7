// The shop at three times its capacity, with load shedding and without.
import { withChild } from '../../../libs/load/src/child.js';
import { Load, percentile } from '../../../libs/load/src/index.js';

const SHOP = new URL('../../shop/src/main.js', import.meta.url);
const QUOTE = { path: '/shipping/1011' };
const CONNECTIONS = 400;
const SECONDS = 10;
const TIMELY_MS = 250;

function withShop<Result>(shedding: 'on' | 'off', use: (load: Load) => Promise<Result>): Promise<Result> {
  return withChild(SHOP, { env: { PORT: '0', SHEDDING: shedding, REDIS_URL: '' } }, async (url: string) => {
    const load = new Load(Number(new URL(url).port), CONNECTIONS);
    try {
      await load.flatOut(2, 1, QUOTE);
      await Promise.all(Array.from({ length: CONNECTIONS }, () => load.send({ path: '/warm-up' })));
      await load.flatOut(2, 2, QUOTE);
      return await use(load);
    } finally {
      load.close();
    }
  });
}

console.log('Measuring the peak rate…');
const peak = await withShop('off', (load) => load.flatOut(8, 5, QUOTE));
const offered = Math.round(peak * 3);
console.log(
  `The shop's peak is ${Math.round(peak)} answers a second. Offering ${offered} for ${SECONDS} s; timely means a 200 within ${TIMELY_MS} ms.`,
);

const rows: Record<string, object> = {};
for (const shedding of ['off', 'on'] as const) {
  const samples = await withShop(shedding, (load) => load.atRate(offered, SECONDS, () => QUOTE, 1_000));
  const good = samples.filter(({ status }) => status === 200).map(({ latencyMs }) => latencyMs);
  const timely = good.filter((latencyMs) => latencyMs <= TIMELY_MS).length / SECONDS;
  rows[`shedding ${shedding}`] = {
    'timely a second': Math.round(timely),
    'share of peak': `${Math.round((timely / peak) * 100)}%`,
    'median ms of 200s': Math.round(percentile(good, 0.5)),
    shed: samples.filter(({ status }) => status === 503).length,
  };
}
console.table(rows);
