import { toHostAndPort } from '../../../ledger/src/internal.js';
import { isObject, read, sharedKey, wrap } from '../../../platform/src/internal.js';
import { CLOSING, CONNECTING } from '../base/connection-steps.js';
import { markSocket } from '../base/known-sockets.js';
import type { Outcome } from '../base/outcome.js';
import type { Watch } from '../base/watch.js';
import type { Watcher } from '../base/watcher.js';

const KAFKAJS = { package: 'kafkajs', majors: [2, 2] } as const;
const MESSAGE = { kind: 'write', seen: 'a Kafka message' } as const;
const REQUEST = { seen: 'a Kafka request' };
const READS =
  /^(ApiVersions|Metadata|Sasl\w+|GroupCoordinator|Fetch|OffsetFetch|Heartbeat|(List|Describe)\w+)$/;
const IS_WATCHED = Symbol.for(sharedKey('kafka-producer'));

/** A producer retries by itself, with pauses, so its `send` is one step. Any other request is a step of its own. */
export const kafkajsWatcher: Watcher = {
  name: 'kafkajs',
  files: [
    {
      ...KAFKAJS,
      path: /^src\/index\.js$/,
      watch: (exports, watch) =>
        watch.wrap(read(exports, 'prototype'), 'producer', (kafka, args, create) =>
          watchProducer(create.apply(kafka, args), watch),
        ),
    },
    {
      ...KAFKAJS,
      path: /^src\/cluster\/index\.js$/,
      watch(exports, watch) {
        const prototype = read(exports, 'prototype');
        const lookups = [
          'connect',
          'refreshMetadata',
          'refreshMetadataIfNecessary',
          'addMultipleTargetTopics',
          'findBroker',
        ];
        watch.wrapAsStep(prototype, lookups, CONNECTING, 'connecting');
        watch.wrapAsStep(prototype, 'disconnect', CLOSING, 'closing');
      },
    },
    { ...KAFKAJS, path: /^src\/network\/connection\.js$/, watch: watchRequests },
  ],
  inspect(object, watch) {
    // With its requests unwatched, nothing would tell that a send had left.
    if (watch.isActive && ['sendBatch', 'isIdempotent'].every((name) => Object.hasOwn(object, name)))
      watchProducer(object, watch);
  },
};

/** A producer is a closure, with no class to wrap. Its wrappers do nothing outside a guarded call. */
function watchProducer(producer: unknown, watch: Watch): unknown {
  if (!isObject(producer) || IS_WATCHED in producer) return producer;
  Object.defineProperty(producer, IS_WATCHED, { value: true });
  for (const name of ['send', 'sendBatch'])
    wrap(producer, name, (self, args, send) => {
      const step = watch.step(MESSAGE, 'write');
      const enclosing = watch.context.marker();
      if (!step && !enclosing?.noteNotSent) return send.apply(self, args);
      let wasSent = false;
      const outcome: Outcome = (error) => {
        if (error && !wasSent) enclosing?.noteNotSent?.();
        step?.finish(error, wasSent || !error);
      };
      return watch.run(self, args, send, outcome, { noteSending: () => void (wasSent = true) });
    });
  return producer;
}

function watchRequests(exports: unknown, watch: Watch): void {
  watch.wrap(read(exports, 'prototype'), 'send', (connection, args, send) => {
    const isRead = READS.test(String(read(args[0], 'request', 'apiName')));
    markSocket(read(connection, 'socket'));
    if (!isRead) watch.context.marker()?.noteSending?.();
    const step = watch.step(REQUEST, isRead ? 'read' : 'write');
    const remote = {
      kind: 'kafka',
      address: toHostAndPort(read(connection, 'host'), read(connection, 'port')),
    };
    const end =
      read(args[0], 'request', 'apiName') === 'Produce'
        ? watch.recordCall({ remote, statement: MESSAGE })
        : undefined;
    if (!step && !end) return send.apply(connection, args);
    return watch.run(connection, args, send, (error) => (end?.(error), step?.finish(error, !isRead)));
  });
}
