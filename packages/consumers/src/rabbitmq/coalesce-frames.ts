import type { Channel } from 'amqplib';
import { callMethod, isObject, read, wrap } from '../../../platform/src/internal.js';

const coalescing = new WeakSet<object>();

/**
 * amqplib sends the frames that are waiting in one loop, with a system call for each. This makes them one write at
 * the end of that loop, so nothing is sent later. A release of amqplib that has no such loop is left as it is.
 */
export function coalesceFrames(channel: Channel): void {
  const muxer = read(channel, 'connection', 'muxer');
  if (!isObject(muxer) || coalescing.has(muxer)) return;
  coalescing.add(muxer);
  const socket = read(muxer, 'out');
  wrap(muxer, '_readIncoming', (self, args, sendWaitingFrames) => {
    callMethod(socket, 'cork');
    try {
      return sendWaitingFrames.apply(self, args);
    } finally {
      callMethod(socket, 'uncork');
    }
  });
}
