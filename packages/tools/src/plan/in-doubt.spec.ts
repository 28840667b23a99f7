import { expect, it } from '@jest/globals';
import { refused, startServer, unseenWait } from '../../../../libs/test-kit/src/fixtures.js';
import { startContext } from '../../../../libs/test-kit/src/nest-app.js';
import { DomainException } from '../../../core/src/index.js';
import { createFetch } from '../../../http/src/index.js';
import { Tool, ToolExecutor, ToolsModule } from '../index.js';

class Steps {
  released = false;
  @Tool('reserve') async reserve() {}
  @Tool('release') async release() {
    this.released = true;
  }
  @Tool('charge') async charge({ work }) {
    await work();
  }
}

const send = createFetch();
const post = ({ url }) => send(url, { method: 'POST' });
const unknownTimeout = () => Promise.reject(new Error('The gateway took too long'));

it.each([
  [
    'a POST, then a GET that answers 404',
    ['healthy', 404],
    (bank) => post(bank).then(() => send(bank.url)),
    'unresolved',
  ],
  ["an unknown SDK's timeout after a wait", [], () => unseenWait().then(unknownTimeout), 'unresolved'],
  [
    'a POST that is still in flight',
    [{ delayMs: 200 }],
    (bank) => Promise.all([post(bank), Promise.reject(refused())]),
    'unresolved',
  ],
  ['a POST that is answered 408', [408], post, 'unresolved'],
  ['a POST that is answered 402', [402], post, 'failed'],
  [
    'a wait, then a POST that is answered 402',
    [402],
    (bank) => unseenWait().then(() => post(bank)),
    'unresolved',
  ],
  ['a GET that answers 503', [503], (bank) => send(bank.url), 'failed'],
  ['an unknown error with no wait before it', [], unknownTimeout, 'failed'],
  [
    "a POST, then the app's own refusal",
    [],
    (bank) => post(bank).then(() => Promise.reject(new DomainException('NO', 'no'))),
    'failed',
  ],
])('after %s', async (_, answers, work, expected) => {
  const [bank, alerts] = [(await startServer()).next(...answers), []];
  const { app } = await startContext({
    resilience: { errors: { onError: (report) => alerts.push(report) } },
    imports: [ToolsModule.register()],
    providers: [Steps],
  });
  const { status } = await app.get(ToolExecutor).run({
    steps: {
      stock: { tool: 'reserve', compensate: 'release' },
      payment: { tool: 'charge', needs: ['stock'], input: { work: () => work(bank) } },
    },
  });
  expect([status, app.get(Steps).released, alerts.length]).toEqual(
    expected === 'failed' ? ['failed', true, 0] : ['unresolved', false, 1],
  );
});
