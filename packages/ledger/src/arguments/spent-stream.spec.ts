import { Readable } from 'node:stream';
import { expect, it } from '@jest/globals';
import { hasSpentStream } from './spent-stream.js';

it.each([
  [(function* () {})(), true],
  [{ _released: true }, true],
  [{ readableAborted: true }, true],
  [{ httpVersion: '1.1', readableDidRead: true }, true],
  [{ body: {}, readableDidRead: true }, true],
  [{ httpVersion: '1.1', body: {}, readableDidRead: true }, false],
  [{ raw: { httpVersion: '1.1', readableDidRead: true }, body: {} }, false],
  [{ on() {}, socket: { readableDidRead: true } }, false],
  [[...Array(100).fill(0), { bodyUsed: true }], false],
])('judges whether an argument can be read again (%#)', (argument, isSpent) => {
  expect(hasSpentStream([argument])).toBe(isSpent);
});

it('knows a stream in the arguments that has been read', async () => {
  const [web, node, response] = [new Blob(['a']).stream(), Readable.from(['a']), new Response('a')];
  const spent = () =>
    [[web], [1, node], [{ body: node }], [response], [null, 'text', { a: 1 }]].map((args) =>
      hasSpentStream(args),
    );
  expect(spent()).toEqual([false, false, false, false, false]);
  await Promise.all([web.getReader().read(), node.toArray(), response.text()]);
  expect(spent()).toEqual([true, true, true, true, false]);
});
