import { Inject, Injectable, type OnModuleInit } from '@nestjs/common';
import type { Observable } from 'rxjs';
import type { AuditOptions, AuditReport } from '../../audit/src/index.js';
import { auditFeature } from '../../audit/src/internal.js';
import {
  type CircuitHandle,
  ConfigurationError,
  type Dependency,
  type FaultInjector,
  type GuardedFunction,
  type GuardedGenerator,
  type InlinePolicyOptions,
  type PolicyOptions,
  type ResilienceEvent,
  type ResilienceSnapshot,
  type RunOptions,
  type Store,
  type Verdict,
} from '../../core/src/index.js';
import {
  Breakers,
  Chaos,
  configureNamed,
  currentTenant,
  isAsyncGeneratorFunction,
  Retries,
  runFunction,
  Runtime,
} from '../../core/src/internal.js';
import type { JobState, JobSummary, SqlQuery, WaitingJobs } from '../../durable/src/index.js';
import { toVerdict } from '../../errors/src/internal.js';
import { FleetChannel, type FleetMember } from '../../fleet/src/index.js';
import type { Incident } from '../../incidents/src/index.js';
import { incidentsFeature } from '../../incidents/src/internal.js';
import { jobsFeature } from '../../jobs/src/internal.js';
import {
  bind,
  Binder,
  callSiteOf,
  FeatureHost,
  FunctionOperations,
  requirePolicy,
} from '../../nest/src/internal.js';
import { fraction, nearestName, parseOptions } from '../../options/src/internal.js';
import { protectionFeature } from '../../protection/src/internal.js';
import { eventStream } from './event-stream.js';
import type { AsJson, RunOnceOptions } from './run-once.types.js';

/** What one `execute` call adds to its policy. */
export interface ExecuteOptions extends RunOptions {
  /** Declares that the function is safe to run twice. Default `false`. */
  readonly idempotent?: boolean;
}

/** The app's policies without decorators, and a view of what they are doing. */
@Injectable()
export class ResilienceService implements OnModuleInit {
  /** Everything that the policies do. A subscriber that throws affects no call. */
  readonly events$: Observable<ResilienceEvent>;
  /** Injects faults, if the module has `chaos: true`. */
  readonly chaos: FaultInjector;
  private readonly operations: FunctionOperations;

  /** @internal */
  constructor(
    @Inject(Runtime) private readonly runtime: Runtime<{ readonly store?: Store }>,
    @Inject(Binder) private readonly binder: Binder,
    @Inject(FeatureHost) private readonly features: FeatureHost,
    @Inject(FleetChannel) private readonly channel: FleetChannel,
  ) {
    this.events$ = eventStream(runtime.events);
    this.operations = new FunctionOperations(runtime);
    this.chaos = {
      inject: (name, fault) => {
        this.buildOperations();
        return runtime.stateOf(Chaos).inject(name, fault);
      },
    };
  }

  async onModuleInit(): Promise<void> {
    this.buildOperations();
    await this.runtime.start();
  }

  /** Guards an `async function*` with a named policy, or with options written here. */
  execute<Value, Return, Substitute = never>(
    policy: string | InlinePolicyOptions<Substitute>,
    guarded: GuardedGenerator<Value, Return>,
    options?: ExecuteOptions,
  ): AsyncGenerator<Value | Substitute, Return, undefined>;
  /** Runs a function under a named policy, or under options written here. */
  execute<Result, Substitute = never>(
    policy: string | InlinePolicyOptions<Substitute>,
    guarded: GuardedFunction<Result>,
    options?: ExecuteOptions,
  ): Promise<Result | Substitute>;
  execute(
    policy: string | InlinePolicyOptions<unknown>,
    guarded: GuardedFunction<unknown>,
    { idempotent, ...options }: ExecuteOptions = {},
  ): unknown {
    try {
      const operation =
        typeof policy === 'string'
          ? this.operations.named(policy, idempotent === true)
          : this.operations.inline(policy, idempotent, () =>
              callSiteOf(Reflect.get(ResilienceService.prototype, 'execute')),
            );
      return runFunction(operation, guarded, options);
    } catch (fault) {
      if (isAsyncGeneratorFunction(guarded)) throw fault;
      return Promise.reject(fault);
    }
  }

  /**
   * Runs `work` once for the present job, keyed request, message or call, however often that is repeated. A note in
   * your transaction keeps the result as JSON, and a repeat is given that. It needs `postgresStore` on that database.
   *
   * @example
   * dataSource.transaction((manager) =>
   *   resilience.runOnce((sql, values) => manager.query(sql, values), () => addToBalance(manager, payment)),
   * );
   */
  async runOnce<Result>(
    transaction: SqlQuery,
    work: () => Result,
    options?: RunOnceOptions,
  ): Promise<AsJson<Awaited<Result>>> {
    const notes = this.runtime.settings.store?.notes;
    if (notes)
      return (await notes.runOnce(transaction, work, options, currentTenant(this.runtime))) as AsJson<
        Awaited<Result>
      >;
    throw new ConfigurationError(
      "runOnce keeps its notes in the transaction's database; add store: postgresStore({ connection, prefix }) to ResilienceModule.forRoot().",
    );
  }

  /** Changes a named policy's settings, and keeps circuits, slots and allowances. A wrong patch throws, and changes nothing. */
  configure(name: string, patch: PolicyOptions): void {
    const place = 'ResilienceService.configure';
    requirePolicy(this.runtime, name, place);
    this.buildOperations();
    configureNamed(this.runtime, name, patch, place);
    this.operations.forgetInline();
  }

  /** The breaker with this name, or an unnamed one by its `Class.method`. With `key`, that key's circuit. */
  breaker(name: string, key?: string): CircuitHandle {
    const { registry } = this.runtime.stateOf(Breakers);
    const names = (): string[] => registry.all().map((breaker) => breaker.name);
    if (!names().includes(name)) this.buildOperations();
    const [found, twin] = registry.all().filter((breaker) => breaker.name === name);
    if (found && !twin) return found.handle(key);

    const nearest = nearestName(name, names());
    const problem = twin
      ? `several providers have a breaker on ${name}; give each a name`
      : `there is no breaker named ${JSON.stringify(name)}; ${nearest ? `use "${nearest}"` : 'give @CircuitBreaker that name'}`;
    throw new ConfigurationError(`ResilienceService.breaker: ${problem}.`);
  }

  /** `classify`, with the app's own classifiers. */
  classify(error: unknown): Verdict {
    return toVerdict(this.runtime.classify(error));
  }

  /** The present state of every breaker, bulkhead and rate limit. */
  snapshot(): ResilienceSnapshot {
    return this.features.snapshot();
  }

  /** Each live process on the app's `store`, this one first. With no store, or while it is down, only this one. */
  async fleet(): Promise<readonly FleetMember[]> {
    return (await this.channel.read()).live;
  }

  /** The systems that this process was seen to call, where it calls them with no guard, and what `protectClients` did. */
  dependencies(): Dependency[] {
    return this.runtime.dependencies.read(this.features.find(protectionFeature));
  }

  /** The outages of the last day across the fleet, newest first, with what each cost and what it left. */
  async incidents(): Promise<Incident[]> {
    return this.features.get(incidentsFeature).load().list();
  }

  /** How many jobs in the queue have not ended, in all processes together. With no queue it is 0. */
  async countBacklog(): Promise<number> {
    return (await this.features.get(jobsFeature).queue?.countBacklog()) ?? 0;
  }

  /** How many jobs wait, in all processes together, by what they wait for. With no queue it is `undefined`. */
  async countWaitingJobs(): Promise<WaitingJobs | undefined> {
    return this.features.find(jobsFeature)?.queue?.countWaiting();
  }

  /** Where the job with this id has got to, whichever tenant has it. The id of a job with no tenant is its ticket. */
  async jobState(id: string): Promise<JobState | undefined> {
    return (await this.jobSummary(id))?.state;
  }

  /** The same, with why the job waits, or what its plan did. */
  async jobSummary(id: string): Promise<JobSummary | undefined> {
    return this.features.get(jobsFeature).queue?.finder.summaryOf(id);
  }

  /** Up to 20 ids of jobs that begin so, in any case of letters, of 10,000 jobs in each state. */
  async findTickets(start: string): Promise<string[]> {
    return (await this.features.get(jobsFeature).queue?.finder.idsStartingWith(start)) ?? [];
  }

  /** Up to 20 ids of the jobs that this request queued, of 10,000 jobs in each state. It reads them all, so it is for operators. */
  async findTicketsOfRequest(requestId: string): Promise<string[]> {
    return (await this.features.get(jobsFeature).queue?.finder.idsOfRequest(requestId)) ?? [];
  }

  /** Checks the running app against the resilience checklist, and lists each guarded method's effective settings. */
  audit(options: AuditOptions = {}): AuditReport {
    return this.features.get(auditFeature).audit(options);
  }

  /** For tests and drills: shortens every wait between attempts to this share. At 0 there is none. */
  setBackoffScale(scale: number): void {
    const share = parseOptions(fraction, scale, 'ResilienceService.setBackoffScale');
    this.runtime.stateOf(Retries).backoffScale = share;
  }

  /** Gives this app's policies to an instance that Nest did not construct, such as a scoped factory's. */
  bind<Instance extends object>(instance: Instance): Instance {
    bind(instance, this.binder);
    return instance;
  }

  /** Runs at the start, and on demand for a testing module that was never started. */
  private buildOperations(): void {
    this.binder.providedMethods();
    // After the decorators, whose inline options win.
    for (const name of this.runtime.policies.keys()) this.operations.named(name, false);
  }
}
