import { addressOfUrl, hostInGrpcTarget, Step } from '../../../ledger/src/internal.js';
import { callMethod, read, wrap } from '../../../platform/src/internal.js';
import { ledgerUnlessExporting } from '../base/telemetry.js';
import type { Watch } from '../base/watch.js';
import type { Watcher } from '../base/watcher.js';

interface Status {
  readonly code: number;
}

interface Listener {
  onReceiveMetadata(metadata: unknown): void;
  onReceiveMessage(message: unknown): void;
  onReceiveStatus(status: Status): void;
}

/** Stubs take their references to the client's methods as they load, so it is watched at the channel. */
export const grpcWatcher: Watcher = {
  name: 'grpc-js',
  files: [
    {
      package: '@grpc/grpc-js',
      majors: [1, 1],
      path: /^build\/src\/channel\.js$/,
      watch: (exports, watch) =>
        watch.wrap(
          read(exports, 'ChannelImplementation', 'prototype'),
          'createCall',
          (channel, args, createCall) => {
            const call = createCall.apply(channel, args) as object;
            if (typeof read(call, 'sendMessageWithContext') === 'function')
              watchCall(call, String(args[0]), channel, watch);
            return call;
          },
        ),
    },
  ],
};

/** Nothing says that a method only reads, so every call is a write unless its status shows that it did nothing. */
function watchCall(call: object, method: string, channel: object, watch: Watch): void {
  const { context } = watch;
  const name = { seen: 'a gRPC call', target: method };
  const caller = ledgerUnlessExporting(context);

  wrap(call, 'start', (self, [metadata, given], start) => {
    const listener = given as Listener;
    const step = caller && new Step(caller, name, 'write');
    let wasAnswered = false;
    const address = addressOfUrl(hostInGrpcTarget(String(callMethod(channel, 'getTarget'))), 443);
    const hasIdempotencyKey = (): boolean =>
      read(callMethod(metadata, 'getMap'), 'idempotency-key') !== undefined;
    const end = watch.recordCall({
      remote: { kind: 'grpc', address },
      statement: { ...name, kind: 'write' },
      hasIdempotencyKey,
    });
    const onStatus = (status: Status): void => {
      step?.finish(status.code === 0 ? undefined : status, wasAnswered || undefined);
      end?.(status.code === 0 ? undefined : status);
    };
    const bound: Listener = {
      onReceiveMetadata: context.bind((answer) => listener.onReceiveMetadata(answer)),
      onReceiveMessage: context.bind(
        (message) => listener.onReceiveMessage(message),
        (_message: unknown) => (wasAnswered = true),
      ),
      onReceiveStatus: context.bind((status) => listener.onReceiveStatus(status), onStatus),
    };
    return context.hide(() => start.call(self, metadata, step || end ? bound : listener));
  });

  // A stream that stays open may be fed by an attempt that did not begin it.
  wrap(call, 'sendMessageWithContext', (self, args, send) => {
    const ledger = ledgerUnlessExporting(context);
    if (ledger && ledger !== caller) new Step(ledger, name, 'write').finish();
    return send.apply(self, args);
  });
}
