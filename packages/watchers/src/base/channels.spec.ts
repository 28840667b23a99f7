import { expect, it } from '@jest/globals';
import { runProcess } from '../../../../libs/test-kit/src/processes.js';

it("hears a client whose channel is made just after an earlier app's could be collected", async () => {
  expect(await runProcess('collected-channel')).toEqual({ isHeard: true });
});
