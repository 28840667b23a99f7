import { createHook, executionAsyncResource } from 'node:async_hooks';
import { currentScope, RequestScope, RootScope, runInScope } from '../../core/src/internal.js';
import { frameInApp, placeOf } from '../../ledger/src/internal.js';

/** The owner of a job, and of a request that began outside every run. */
const NO_RUN = {};

interface Trace {
  readonly owner: object | undefined;
  readonly frame: NodeJS.CallSite | undefined;
}

/**
 * Follows async work back to the run and to the line of the app that began it. An ORM sends its statements long after
 * the app's frame has left the stack. Async hooks are slow, so they are on only during a rehearsal.
 */
export class CallTracer {
  private run: object | undefined;
  private findsPlaces = false;
  private readonly traces = new WeakMap<object, Trace>();
  /** By request, or by scope where there is no request. */
  private readonly owners = new WeakMap<object, object>();
  private readonly hook = createHook({
    init: (_id, _type, _trigger, resource: object) => {
      this.traces.set(resource, { owner: this.owner(), frame: this.frame() });
    },
  }).enable();

  /** Starts the scenario. Its work, and each request that begins before `endRun`, belongs to this run. */
  beginRun(scenario: () => unknown, { findsPlaces }: { readonly findsPlaces: boolean }): Promise<unknown> {
    const scope = new RootScope();
    this.run = scope;
    this.findsPlaces = findsPlaces;
    this.owners.set(scope, scope);
    // A scope that the scenario opens takes its owner from the promise in which it runs.
    return runInScope(scope, () => Promise.resolve().then(() => scenario()));
  }

  endRun(): void {
    this.run = undefined;
    this.findsPlaces = false;
  }

  stop(): void {
    this.hook.disable();
  }

  /** Whether the running code is the current run's, and not a job's, a cron job's or an earlier run's. */
  get isInRun(): boolean {
    return this.run !== undefined && this.owner() === this.run;
  }

  /** Whether a job or an earlier run made this promise. */
  isLeftOver(promise: object): boolean {
    const owner = this.traces.get(promise)?.owner;
    return owner !== undefined && owner !== this.run;
  }

  /** The `file:line` in the app that led to the running code, if this run finds places. */
  place(): string | undefined {
    const frame = this.frame();
    return frame && placeOf(frame);
  }

  private frame(): NodeJS.CallSite | undefined {
    if (!this.findsPlaces) return undefined;
    return frameInApp({ awaiting: false }) ?? this.traces.get(executionAsyncResource())?.frame;
  }

  private owner(): object | undefined {
    const scope = currentScope();
    if (!scope) return undefined;
    const request = scope.request?.origin ?? scope.request;
    const key = request instanceof RequestScope ? request : scope;
    const known = this.owners.get(key);
    if (known) return known;
    const owner =
      key instanceof RequestScope ? this.ownerOfNew(key) : this.traces.get(executionAsyncResource())?.owner;
    if (owner) this.owners.set(key, owner);
    return owner;
  }

  private ownerOfNew({ request }: RequestScope): object {
    const resource = executionAsyncResource();
    const isJob = request.lease !== undefined && request.message === undefined;
    const isOlderTimer = 'refresh' in resource && !this.traces.has(resource);
    return isJob || isOlderTimer ? NO_RUN : (this.run ?? NO_RUN);
  }
}
