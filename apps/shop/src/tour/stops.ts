import { setTimeout as sleep } from 'node:timers/promises';
import type { Guide } from './guide.js';

export interface Stop {
  readonly title: string;
  /** It plays in a shop that sheds load. The others do not, or a busy machine would change what they show. */
  readonly sheds?: boolean;
  play(guide: Guide): Promise<void>;
}

const RECOMMENDATIONS = '/products/kettle/recommendations';
const order = (card: string): object => ({ sku: 'kettle', quantity: 1, card });

function times<Result>(count: number, work: (index: number) => Promise<Result>): Promise<Result[]> {
  return Promise.all(Array.from({ length: count }, (_, index) => work(index)));
}

/** Gives up after 10 s; what the stop then prints shows what went wrong. */
async function waitFor(isSo: () => boolean | Promise<boolean>): Promise<void> {
  const givesUpAt = Date.now() + 10_000;
  while (!(await isSo()) && Date.now() < givesUpAt) await sleep(20);
}

function tellInventory(guide: Guide): void {
  guide.say(
    `inventory saw ${guide.dependencies.inventory.requests.map(({ method }) => method).join(', then ')}`,
  );
}

function tally(answers: readonly { status: number }[]): string {
  const statuses = answers.map(({ status }) => status).toSorted((a, b) => a - b);
  return [...new Set(statuses)]
    .map((status) => `${statuses.filter((each) => each === status).length} got ${status}`)
    .join(', ');
}

export const STOPS: readonly Stop[] = [
  {
    title: 'A flaky call recovers: inventory answers 503, then drops the connection, then works.',
    async play(guide) {
      guide.dependencies.inventory.next(503, 'reset');
      await guide.send('/products/kettle');
      guide.tellCalls('inventory');
    },
  },
  {
    title: 'A declined card is a 4xx, and is not retried. The stock that was reserved is released.',
    async play(guide) {
      await guide.send('/checkout', order('declined'));
      guide.tellCalls('payments');
      tellInventory(guide);
    },
  },
  {
    title:
      'A charge that times out may have gone through, so it is made only once, and the stock stays reserved.',
    async play(guide) {
      guide.dependencies.payments.always('hang');
      await guide.send('/checkout', order('good'));
      guide.tellCalls('payments');
      tellInventory(guide);
    },
  },
  {
    title: 'An outage opens the circuit: of 8 requests only 5 reach the service, and a fallback answers all.',
    async play(guide) {
      guide.dependencies.recommendations.always(503);
      for (let count = 0; count < 8; count++) await guide.send(RECOMMENDATIONS);
      guide.tellCalls('recommendations');
    },
  },
  {
    title: 'The service is back. After 2 s the circuit lets 3 probes through, and closes.',
    async play(guide) {
      await waitFor(() => guide.resilience.breaker('recommendations').state !== 'open');
      for (let count = 0; count < 3; count++) await guide.send(RECOMMENDATIONS);
      guide.tellCalls('recommendations');
    },
  },
  {
    title:
      'In the next outage, a product that was seen before gets its last good answer; a new one gets the bestsellers.',
    async play(guide) {
      guide.dependencies.recommendations.always(503);
      await guide.send(RECOMMENDATIONS);
      await guide.send('/products/toaster/recommendations');
      guide.tellCalls('recommendations');
    },
  },
  {
    title: 'A card may be tried 3 times in 5 s. The fourth try is refused before any work.',
    async play(guide) {
      for (let count = 0; count < 4; count++) await guide.send('/checkout', order('eager'));
      guide.tellCalls('payments');
    },
  },
  {
    title:
      'Slow recommendations fill the background pool. Checkouts have a pool of their own, and all succeed.',
    async play(guide) {
      const { recommendations } = guide.dependencies;
      recommendations.always({ delayMs: 800 });
      const crowd = times(30, () => guide.ask(RECOMMENDATIONS));
      const isFull = (): boolean =>
        guide.resilience
          .snapshot()
          .bulkheads.some(({ name, running }) => name === 'background' && running === 20);
      await waitFor(isFull);
      const pools = guide.resilience
        .snapshot()
        .bulkheads.map(({ name, running, maxConcurrent }) => `${name} ${running}/${maxConcurrent}`);
      guide.say(`pools in use: ${pools.toSorted().join(', ')}`);
      guide.say(
        `10 checkouts → ${tally(await times(10, (index) => guide.ask('/checkout', order(`card ${index}`))))}`,
      );
      await crowd;
      guide.tellCalls('recommendations');
    },
  },
  {
    title: 'The receipt is optional, so the order stands while mail is down.',
    async play(guide) {
      guide.dependencies.mail.always(503);
      await guide.send('/checkout', order('quiet'));
      guide.tellCalls('mail');
    },
  },
  {
    title: 'Payments refuse every connection. The order is queued, and charged once they are back.',
    async play(guide) {
      const { payments } = guide.dependencies;
      await payments.stop();
      const { text } = await guide.send('/checkout', order('later'));
      await payments.listen();

      const path = `/checkout/${(JSON.parse(text) as { ticket: string }).ticket}`;
      await waitFor(async () => (await guide.ask(path)).text.includes('"paid"'));
      await guide.send(path);
      guide.tellCalls('payments');
    },
  },
  {
    title: 'A bug is a clean 500. The cause is in the log, under the same request id.',
    async play(guide) {
      await guide.send('/demo/bug');
    },
  },
  {
    title:
      'Overload: 60 clients ask for shipping quotes without a pause. The shop sheds some, and a checkout still gets through.',
    sheds: true,
    async play(guide) {
      const answers: { status: number }[] = [];
      const dismissal = new AbortController();
      const crowd = times(60, async () => {
        while (!dismissal.signal.aborted) answers.push(await guide.ask('/shipping/1011'));
      });
      try {
        await waitFor(() => answers.some(({ status }) => status === 503));
        // The cap swings at first, while it finds its level.
        await sleep(1_500);
        await guide.send('/checkout', order('patient'));
      } finally {
        dismissal.abort();
        await crowd;
      }
      guide.say(`quotes → ${tally(answers)}`);
    },
  },
];
