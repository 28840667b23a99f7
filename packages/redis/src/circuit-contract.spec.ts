import { circuitContract } from '../../../libs/store-contracts/circuits.mjs';
import { connect, describeWithRedis, startRedis } from '../../../libs/test-kit/src/redis.js';
import { redisStore } from './index.js';

describeWithRedis('circuit notices', () => {
  circuitContract(async () => redisStore(connect(await startRedis()), { prefix: 'shop' }));
});
