// MQTT and NATS clients buffer a message while they are offline, so no socket shows it during the attempt.
import { hazardOf } from '../../../ledger/src/internal.js';
import { read } from '../../../platform/src/internal.js';
import { ledgerUnlessExporting } from '../base/telemetry.js';
import type { WatchedFile, Watcher } from '../base/watcher.js';

export const mqttWatcher: Watcher = {
  name: 'mqtt',
  files: [
    {
      package: 'mqtt',
      majors: [5, 5],
      path: /^build\/lib\/client\.js$/,
      watch: watchPublish('default', 'an MQTT message'),
    },
  ],
};

const watchNats = watchPublish('ProtocolHandler', 'a NATS message');

export const natsWatcher: Watcher = {
  name: 'nats',
  files: [
    { package: 'nats', majors: [2, 2], path: /^lib\/nats-base-client\/protocol\.js$/, watch: watchNats },
    { package: '@nats-io/nats-core', majors: [3, 3], path: /^lib\/protocol\.js$/, watch: watchNats },
  ],
};

/** A message counts as sent from the moment that the client takes it. */
function watchPublish(exportedClass: string, seen: string): WatchedFile['watch'] {
  return (exports, watch) =>
    watch.wrap(read(exports, exportedClass, 'prototype'), 'publish', (client, args, publish) => {
      const result = publish.apply(client, args);
      ledgerUnlessExporting(watch.context)?.noteSend(hazardOf('send', { seen }));
      return result;
    });
}
