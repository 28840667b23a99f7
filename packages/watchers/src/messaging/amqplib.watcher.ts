import { addressOfSocket } from '../../../ledger/src/internal.js';
import { read } from '../../../platform/src/internal.js';
import { CLOSING, CONNECTING } from '../base/connection-steps.js';
import { markSocket } from '../base/known-sockets.js';
import { reportingThrow, type Outcome } from '../base/outcome.js';
import type { Watch } from '../base/watch.js';
import type { Watcher } from '../base/watcher.js';

const AMQPLIB = { package: 'amqplib', majors: [0, 2] } as const;
const MESSAGE = { kind: 'write', seen: 'a RabbitMQ message' } as const;
const COMMAND = { seen: 'a RabbitMQ command' };

const methodId = (classId: number, method: number): number => (classId << 16) + method;
/** Opening a channel, declaring and binding, the prefetch, and asking for confirms. */
// prettier-ignore
const SET_UP = new Set<unknown>(
  [[20, 10], [40, 10], [40, 30], [50, 10], [50, 20], [60, 10], [85, 10]].map(([classId, method]) => methodId(classId!, method!)),
);
/** Ack, reject and nack. */
const SETTLING = new Set<unknown>([80, 90, 120].map((method) => methodId(60, method)));

export const amqplibWatcher: Watcher = {
  name: 'amqplib',
  files: [
    { ...AMQPLIB, path: /^lib\/connection\.js$/, watch: watchConnection },
    { ...AMQPLIB, path: /^lib\/channel\.js$/, watch: watchChannel },
  ],
};

/** The manager queues messages while it is offline, and publishes them all in the context of the first. */
export const amqpConnectionManagerWatcher: Watcher = {
  name: 'amqp-connection-manager',
  files: [
    {
      package: 'amqp-connection-manager',
      majors: [4, 5],
      path: /^dist\/((cjs|esm)\/)?ChannelWrapper\.js$/,
      esmPaths: ['dist/esm/ChannelWrapper.js', 'dist/ChannelWrapper.js'],
      watch: (exports, watch) =>
        watch.wrapAsStep(read(exports, 'default', 'prototype'), ['publish', 'sendToQueue'], MESSAGE, 'write'),
    },
  ],
};

function watchConnection(exports: unknown, watch: Watch): void {
  const prototype = read(exports, 'Connection', 'prototype');
  watch.wrap(prototype, ['sendBytes', 'sendMethod', 'sendMessage'], (connection, args, send) => {
    markSocket(read(connection, 'stream'));
    return send.apply(connection, args);
  });
  watch.wrapAsStep(prototype, 'open', CONNECTING, 'connecting');
  watch.wrapAsStep(prototype, 'close', CLOSING, 'closing');
}

function watchChannel(exports: unknown, watch: Watch): void {
  const prototype = read(exports, 'Channel', 'prototype');
  // Once it is in the buffer it will be sent, so no confirm or error takes it back.
  watch.wrap(prototype, 'sendMessage', (channel, args, send) => {
    watch.step(MESSAGE, 'write')?.finish();
    const address = addressOfSocket(read(channel, 'connection', 'stream'));
    if (address)
      watch.recordCall({
        remote: { kind: 'rabbitmq', address },
        statement: MESSAGE,
        detail: read(args[0], 'routingKey'),
      })?.(undefined);
    return send.apply(channel, args);
  });
  watch.wrap(prototype, 'sendImmediately', (channel, args, send) => {
    if (SETTLING.has(args[0])) watch.step({ seen: 'a RabbitMQ acknowledgement' }, 'write')?.finish();
    return send.apply(channel, args);
  });
  watch.wrap(prototype, '_rpc', (channel, args, rpc) => {
    const step = watch.step(COMMAND, SET_UP.has(args[0]) ? 'read' : 'write');
    if (!step) return rpc.apply(channel, args);
    const outcome: Outcome = (error) => step.finish(error);
    return reportingThrow(outcome, () =>
      rpc.apply(channel, args.with(3, watch.context.bind(args[3] as Outcome, outcome))),
    );
  });
}
