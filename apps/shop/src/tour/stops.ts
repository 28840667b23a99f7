import { setTimeout as sleep } from 'node:timers/promises';
import type { Guide } from './guide.js';

export interface Stop {
  readonly title: string;
  play(guide: Guide): Promise<void>;
}

const RECOMMENDATIONS = '/products/kettle/recommendations';
const order = (card: string): object => ({ sku: 'kettle', quantity: 1, card });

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
    title: 'A declined card is a 4xx, and is not retried.',
    async play(guide) {
      await guide.send('/checkout', order('declined'));
      guide.tellCalls('payments');
    },
  },
  {
    title: 'A charge that times out may have gone through, so it is made only once.',
    async play(guide) {
      guide.dependencies.payments.always('hang');
      await guide.send('/checkout', order('good'));
      guide.tellCalls('payments');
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
      while (guide.resilience.breaker('recommendations').state === 'open') await sleep(50);
      for (let count = 0; count < 3; count++) await guide.send(RECOMMENDATIONS);
      guide.tellCalls('recommendations');
    },
  },
  {
    title: 'A bug is a clean 500. The cause is in the log, under the same request id.',
    play: (guide) => guide.send('/demo/bug'),
  },
];
