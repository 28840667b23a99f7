import { isPlain } from '../../../ledger/src/internal.js';
import { callMethod, isObject, read } from '../../../platform/src/internal.js';
import type { Watch, WatchedFile } from '../../../watchers/src/internal.js';
import type { ClientAdapter, Protection } from '../adapter/client-adapter.js';
import { type Send, sendRead } from './axios-read.js';
import { isResendable } from './resend-read.js';

function adapterOfBuild(build: Pick<WatchedFile, 'path' | 'esmPaths'>): ClientAdapter {
  return (protection) => ({
    name: 'axios',
    files: [
      {
        ...build,
        package: 'axios',
        majors: [1, 1],
        watch: (exports, watch) => insertAdapter(read(exports, 'default') ?? exports, protection, watch),
      },
    ],
  });
}

/**
 * They send a lost read of axios again, below its interceptors and transforms, which run once. Each build has its own
 * adapter, since an ESM build is looked for only while its adapter has found nothing, and many apps load both.
 */
export const axiosAdapters = [
  adapterOfBuild({ path: /^dist\/node\/axios\.cjs$/ }),
  adapterOfBuild({ path: /^index\.js$/, esmPaths: ['index.js'] }),
];

/** Every instance has bound the public `request` already, so only `_request` reaches those that exist. */
function insertAdapter(axios: unknown, protection: Protection, watch: Watch): void {
  const prototype = read(axios, 'Axios', 'prototype');
  if (!read(prototype, '_request')) return protection.noteUnsupported('axios');
  /** An app that retries from an interceptor passes the config of the failed request back, with these headers. */
  const sentHeaders = new WeakSet<object>();
  watch.wrap(prototype, '_request', (instance, args, request) => {
    const hasUrl = typeof args[0] === 'string';
    const given = (hasUrl ? args[1] : args[0]) ?? {};
    const isAppsRetry = sentHeaders.has(read(given, 'headers') as object);
    const setting = (name: string): unknown => read(given, name) ?? read(instance, 'defaults', name);
    const isRead = isResendable(setting('method') ?? 'get') && (hasUrl || typeof setting('url') === 'string');
    const chosen = setting('adapter');
    const send = isRead && isPlain(given) && (callMethod(axios, 'getAdapter', chosen) as Send | undefined);
    // axios's adapter for `fetch` is covered there, and any other may be a mock or a cache.
    if (!send || read(send, 'adapterName') !== 'http') return request.apply(instance, args);

    const adapter: Send = (config) => {
      if (config.adapter === adapter) config.adapter = chosen;
      if (isObject(config.headers)) sentHeaders.add(config.headers);
      return isAppsRetry ? send(config) : sendRead(config, send, protection);
    };
    const config = { ...given, adapter };
    return request.apply(instance, hasUrl ? [args[0], config] : [config]);
  });
}
