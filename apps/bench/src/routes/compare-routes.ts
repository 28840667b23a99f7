import autocannon from 'autocannon';
import { type Child, withChildren } from '../../../../libs/load/src/child.js';
import { medianOfTurns } from '../turns.js';

const SERVER = new URL('server.js', import.meta.url);
const SETUPS = ['use', 'configure', 'forRoot', 'throttler', 'rateLimit'];
const ROUNDS = 11;

/** Pipelining keeps the server, and not this client, the busy one. */
async function requestsPerSecond({ greeting: url }: Child<string>): Promise<number> {
  const result = await autocannon({ url, connections: 10, pipelining: 10, duration: 0.5, sampleInt: 250 });
  if (result.non2xx + result.errors > 0) throw new Error(`${url} failed some requests`);
  return result['2xx'] / result.duration;
}

export async function compareRoutes(): Promise<void> {
  console.log('\nRequests a second on one route. A ratio above 1 means that Breakwater serves more.');
  console.log('forRoot() is set against a request-id middleware, added in either of the two usual ways.');
  const rows: Record<string, object> = {};
  for (const adapter of ['express', 'fastify']) {
    console.log(`  ${adapter}…`);
    const [use = 0, configure = 0, forRoot = 0, throttler = 0, rateLimit = 0] = await withChildren<
      string,
      number[]
    >(
      SERVER,
      SETUPS.map((setup) => [adapter, setup]),
      (servers) => medianOfTurns(servers, ROUNDS, requestsPerSecond),
    );
    rows[adapter] = {
      'forRoot()': Math.round(forRoot),
      'to app.use': +(forRoot / use).toFixed(2),
      'to configure()': +(forRoot / configure).toFixed(2),
      '@RateLimit': Math.round(rateLimit),
      'to @nestjs/throttler': +(rateLimit / throttler).toFixed(2),
    };
  }
  console.table(rows);
}
