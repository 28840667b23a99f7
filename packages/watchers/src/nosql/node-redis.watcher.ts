import { type Ledger, type StepMarker, toHostAndPort } from '../../../ledger/src/internal.js';
import { read } from '../../../platform/src/internal.js';
import { CONNECTING, CONNECTION_WAIT } from '../base/connection-steps.js';
import { reportingThrow, type Outcome, whenSettled } from '../base/outcome.js';
import type { TraceHandler, Watch } from '../base/watch.js';
import type { Watcher } from '../base/watcher.js';
import { commandTraits, redisCall, RedisCommand } from './redis-commands.js';

interface Trace {
  readonly command?: string;
  readonly args?: readonly unknown[];
  readonly batchMode?: string;
  readonly error?: unknown;
  readonly serverAddress?: string;
  readonly serverPort?: number;
}

export const NODE_REDIS = { package: '@redis/client', majors: [5, 6] } as const;

/** Through its channels, which it has since version 5.12. */
export const nodeRedisWatcher: Watcher = {
  name: 'node-redis',
  start(watch) {
    const asStep =
      (...step: Parameters<Watch['step']>) =>
      (trace: Trace): TraceHandler | undefined => {
        const begun = watch.step(...step);
        return begun && { end: () => begun.finish(trace.error) };
      };
    const [multi, connect] = [asStep({ seen: 'a Redis MULTI' }, 'write'), asStep(CONNECTING, 'connecting')];
    watch.follow('node-redis:connect', { hides: true }, connect);
    // A pipeline's commands are told one by one, but a transaction's are not.
    const pipelines = new WeakMap<StepMarker, Ledger | undefined>();
    watch.follow<Trace>('node-redis:batch', { hides: true }, (trace) => {
      if (trace.batchMode === 'MULTI') return multi(trace);
      const marker: StepMarker = {};
      pipelines.set(marker, watch.context.ledger());
      return { marker };
    });
    watch.follow<Trace>('node-redis:command', { hides: true }, (trace) => {
      const ledger = watch.context.ledger() ?? pipelines.get(watch.context.marker() ?? {});
      const traits = commandTraits.get(trace.command ?? '');
      const step = ledger && new RedisCommand(ledger, traits, trace.args?.[1]);
      const remote = { kind: 'redis', address: toHostAndPort(trace.serverAddress, trace.serverPort) };
      const call = redisCall(remote, traits, trace.args?.[1]);
      const endCall = call && watch.recordCall(call);
      return { end: () => (endCall?.(trace.error), step?.onResponse(trace.error)) };
    });
  },
  files: [
    {
      ...NODE_REDIS,
      path: /^dist\/lib\/client\/tracing\.js$/,
      watch: (_exports, watch) => void (watch.isActive = true),
    },
    { ...NODE_REDIS, path: /^dist\/lib\/client\/pool\.js$/, watch: watchPool },
  ],
};

/** A full pool runs a task later, in the context of the one that has just ended. */
function watchPool(exports: unknown, watch: Watch): void {
  const wasActive = watch.isActive;
  watch.wrap(read(exports, 'RedisClientPool', 'prototype'), 'execute', (pool, [task, ...rest], execute) => {
    if (typeof task !== 'function') return execute.call(pool, task, ...rest);
    const wait = watch.step(CONNECTION_WAIT, 'wait');
    const outcome: Outcome = () => wait?.end();
    const bound = watch.context.bind(task as Outcome, outcome);
    const result = reportingThrow(outcome, () => execute.call(pool, bound, ...rest));
    return wait ? whenSettled(result, outcome) : result;
  });
  // With no channels, its commands are still unwatched.
  watch.isActive = wasActive;
}
