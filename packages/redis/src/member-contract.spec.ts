import { describe } from '@jest/globals';
import { Cluster, Redis } from 'ioredis';
import { incidentContract } from '../../../libs/store-contracts/incidents.mjs';
import { memberContract } from '../../../libs/store-contracts/members.mjs';
import { afterTest } from '../../../libs/test-kit/src/fixtures.js';
import { describeWithRedis, startClusterOfOne, startRedis } from '../../../libs/test-kit/src/redis.js';
import { redisStore } from './index.js';

const CLIENTS = {
  Redis: async () => new Redis((await startRedis()).url),
  'a client with a key prefix, that gives numbers as text': async () =>
    new Redis((await startRedis()).url, { keyPrefix: 'app:', stringNumbers: true }),
  'a cluster': async () => {
    const server = await startClusterOfOne();
    afterTest(() => server.stop());
    return new Cluster([{ host: '127.0.0.1', port: server.port }]);
  },
};

describeWithRedis('members and incidents', () => {
  describe.each(Object.entries(CLIENTS))('on %s', (_name, open) => {
    async function start() {
      const client = (await open()).on('error', () => undefined);
      afterTest(() => client.disconnect());
      return redisStore(client, { prefix: 'shop' });
    }

    memberContract(async () => (await start()).members);
    incidentContract(async () => (await start()).incidents);
  });
});
