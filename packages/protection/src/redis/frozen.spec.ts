import { afterAll, beforeAll, beforeEach, describe, expect, it } from '@jest/globals';
import { IORedisInstrumentation } from '@opentelemetry/instrumentation-ioredis';
import {
  BasicTracerProvider,
  InMemorySpanExporter,
  SimpleSpanProcessor,
} from '@opentelemetry/sdk-trace-base';
import { Cluster, Redis } from 'ioredis';
import { createClient, createClientPool } from 'redis';
import { RedisServer } from '../../../../libs/servers/src/redis-server.js';
import { afterTest, failureOf, gate, sleep, watch } from '../../../../libs/test-kit/src/fixtures.js';
import { startProtectedRequests } from '../../../../libs/test-kit/src/protected-requests.js';
import { startSentinel } from '../../../../libs/test-kit/src/redis-faults.js';
import { connect, describeWithRedis, startClusterOfOne } from '../../../../libs/test-kit/src/redis.js';
import { classifyFully } from '../../../errors/src/classify/classify.js';

interface Client {
  get(key: string): Promise<unknown>;
  incr(key: string): Promise<unknown>;
  multi(): { get(key: string): { exec(): Promise<unknown> } };
}

const HASTY = { frozenAfter: 200 } as const;

function closing<Closable extends Redis | Cluster>(client: Closable): Closable {
  afterTest(() => client.disconnect());
  return client;
}

async function opened<Closable extends { connect(): Promise<unknown>; destroy(): unknown }>(
  client: Closable,
): Promise<Closable> {
  await client.connect();
  afterTest(() => client.destroy());
  return client;
}

describeWithRedis('protectClients with a frozen Redis', () => {
  let server: RedisServer;
  const freeze = (frozen = server): void => {
    frozen.freeze();
    afterTest(() => frozen.thaw());
  };
  beforeAll(async () => void (server = await RedisServer.start()));
  beforeEach(() => connect(server).multi().flushall().mset('a', 'A', 'b', 'B').exec());
  afterAll(() => server.stop());

  const CLIENTS: Record<string, () => unknown> = {
    ioredis: () => connect(server),
    'ioredis with automatic pipelines': () => closing(new Redis(server.url, { enableAutoPipelining: true })),
    'ioredis through a Sentinel': async () => closing(new Redis((await startSentinel(server)).options)),
    'node-redis': () => opened(createClient({ url: server.url })),
    "node-redis's pool": () => opened(createClientPool({ url: server.url }, { minimum: 6 })),
  };

  it.each(Object.entries(CLIENTS))('%s: fails only the request that has just read', async (_name, open) => {
    const { inRequest } = await startProtectedRequests(HASTY);
    const client = (await open()) as Client;
    await client.get('a');
    const [hasWritten, isFrozen] = [gate(), gate()];
    const afterWrite = inRequest(async () => {
      await client.incr('count');
      hasWritten.open();
      await isFrozen.promise;
      return client.get('b');
    });
    await hasWritten.promise;
    freeze();
    isFrozen.open();
    const spared = [
      afterWrite,
      client.get('b'),
      inRequest(() => client.incr('count')),
      inRequest(() => client.multi().get('a').exec()),
    ];
    const outcomes = spared.map(watch);

    const error = await failureOf(inRequest(() => client.get('a')));
    await failureOf(inRequest(() => client.get('a')));

    expect(classifyFully(error).category).toBe('timeout');
    expect(outcomes.map(({ state }) => state)).toEqual(Array(4).fill('pending'));
    server.thaw();
    expect((await Promise.all(spared)).slice(0, 3)).toEqual(['B', 'B', 2]);
    expect(await client.get('count')).toBe('2');
  });

  it('ends the reads of both clients after 5 s by default, in pipelines too', async () => {
    const { inRequest } = await startProtectedRequests();
    const [ioredis, nodeRedis] = [connect(server), await opened(createClient({ url: server.url }))];
    await ioredis.ping();
    freeze();
    const began = performance.now();

    const errors = await Promise.all([
      inRequest(async () => (await ioredis.pipeline().get('a').get('b').exec())?.[1]?.[0]),
      failureOf(inRequest(() => nodeRedis.multi().get('a').get('b').execAsPipeline())),
    ]);

    expect(performance.now() - began).toBeGreaterThan(4_900);
    expect(errors.map((error) => classifyFully(error).category)).toEqual(['timeout', 'timeout']);
  });

  it("ends a cluster's read", async () => {
    const { inRequest } = await startProtectedRequests(HASTY);
    const node = await startClusterOfOne();
    afterTest(() => node.stop());
    const cluster = closing(new Cluster([{ host: '127.0.0.1', port: node.port }]));
    await cluster.set('a', 'A');
    freeze(node);

    const error = await failureOf(inRequest(() => cluster.get('a')));
    node.thaw();

    expect(classifyFully(error).category).toBe('timeout');
    expect(await cluster.get('a')).toBe('A');
  });

  it('cuts no blocking command, and no read after a WATCH', async () => {
    const { inRequest } = await startProtectedRequests(HASTY);
    const [blocked, watching, plain] = [connect(server), connect(server), connect(server)];
    const nodeRedis = await opened(createClient({ url: server.url }));
    await Promise.all([blocked.ping(), plain.ping(), watching.watch('a'), nodeRedis.watch('a')]);
    freeze();
    const spared = [
      inRequest<unknown>(() => blocked.xread('BLOCK', 1, 'STREAMS', 'events', '$')),
      inRequest(() => watching.get('a')),
      inRequest(() => nodeRedis.get('a')),
    ];

    for (let round = 0; round < 2; round++) await failureOf(inRequest(() => plain.get('a')));
    server.thaw();

    expect(await Promise.all(spared)).toEqual([null, 'A', 'A']);
  });

  describe('on a server that is alive', () => {
    it('leaves a read alone that waits behind a blocking command', async () => {
      const { inRequest } = await startProtectedRequests({ frozenAfter: '1s' });
      const [client, other] = [connect(server), connect(server)];
      await Promise.all([client.ping(), other.ping()]);
      const popping = client.blpop('list', 0);

      const reading = inRequest(() => client.get('a'));
      await sleep(1_500);
      await other.rpush('list', 'item');

      expect(await Promise.all([popping, reading])).toEqual([['list', 'item'], 'A']);
    });

    it('leaves a restart to the client, which sends each command once', async () => {
      const { inRequest, actions } = await startProtectedRequests(HASTY);
      const client = connect(server);
      await client.ping();
      await server.kill();

      const replies = Promise.all([inRequest(() => client.get('a')), inRequest(() => client.incr('count'))]);
      await sleep(600);
      await server.restart();

      expect(await replies).toEqual(['A', 1]);
      expect(actions).toEqual([]);
    });
  });

  it("ends the span of OpenTelemetry's instrumentation with the read", async () => {
    const exporter = new InMemorySpanExporter();
    const instrumentation = new IORedisInstrumentation({ enabled: false, requireParentSpan: false });
    instrumentation.setTracerProvider(
      new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }),
    );
    // Jest's loader bypasses the hook that would apply this patch.
    const [definition] = instrumentation.getModuleDefinitions();
    definition!.patch!(Redis);
    afterTest(() => definition!.unpatch!(Redis));
    const { inRequest } = await startProtectedRequests(HASTY);
    const client = connect(server);
    await client.ping();
    freeze();

    await failureOf(inRequest(() => client.get('a')));

    const spans = exporter.getFinishedSpans().filter(({ name }) => name === 'get');
    expect(spans.map(({ status }) => status.code)).toEqual([2]);
  });
});
