import { expect, it } from '@jest/globals';
import { startContext } from '../../../libs/test-kit/src/nest-app.js';
import { ShopModule } from './shop.module.js';

it('has no audit findings', async () => {
  const { findings, operations } = (
    await startContext({ resilience: false, imports: [ShopModule.register({ sheds: true })] })
  ).resilience.audit();
  expect([findings, operations.length]).toEqual([[], 6]);
});
