import { createRequire } from 'node:module';
import { Duplex, PassThrough } from 'node:stream';
import { expect, it } from '@jest/globals';
import { until } from '../../../../libs/test-kit/src/fixtures.js';
import { coalesceFrames } from './coalesce-frames.js';

const require = createRequire(import.meta.url);
const { Connection } = require(require.resolve('amqplib').replace('channel_api.js', 'lib/connection.js'));

it.each([
  ['in one write', 1_000, ['abcdef']],
  ['in order, and no more at once than the socket takes', 4, ['abcd', 'ef']],
])('sends the waiting frames %s', async (_, highWaterMark, expected) => {
  const writes = [];
  const writev = (chunks, done) => {
    writes.push(chunks.map(({ chunk }) => chunk).join(''));
    setImmediate(() => done());
  };
  const connection = new Connection(new Duplex({ highWaterMark, writev, read: () => undefined }));
  coalesceFrames({ connection });
  const frames = new PassThrough({ objectMode: true });
  connection.muxer.pipeFrom(frames);
  for (const frame of 'abcdef') frames.write(Buffer.from(frame));
  await until(() => writes.join('') === 'abcdef');
  expect(writes).toEqual(expected);
});
