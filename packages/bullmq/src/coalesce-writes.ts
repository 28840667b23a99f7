import type { Cluster, Redis } from 'ioredis';
import { wrap } from '../../platform/src/internal.js';

/** Kept from the start, since a fake clock's version would hold the commands back until it is moved. */
const nextTick = process.nextTick.bind(process);

/**
 * Sends the commands of one turn of the event loop in one write, in their order. Running jobs get their answers
 * together, and a system call for each next command would be a third of their cost.
 */
export function coalesceWrites(client: Redis | Cluster): void {
  if ('nodes' in client) return;
  wrap<Redis>(client, 'sendCommand', (self, args, sendCommand) => {
    const { stream, status } = self;
    if (status === 'ready' && stream.writableCorked === 0) {
      stream.cork();
      nextTick(() => stream.uncork());
    }
    return sendCommand.apply(self, args);
  });
}
