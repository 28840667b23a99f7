import type { RequestContext } from '../../../core/src/internal.js';
import { cleanText } from '../../../errors/src/internal.js';
import { HttpExchange, MessageScope } from '../../../nest/src/internal.js';
import type { Incident, Leftover } from '../records/incident.js';
import type { OutageLog } from '../records/outage-log.js';
import { isSameDependency, type Outcome } from '../records/outage-record.js';
import type { Outage } from '../records/outage.js';
import { describeCause, type Fault } from './fault.js';

const MAX_NAME_LENGTH = 200;
/** A stream or a long job may meet any number of outages. */
const MAX_REMEMBERED = 50;

export type Rescue = keyof Incident['saved'];

/** How one piece of work has fared in one outage. */
export interface Encounter {
  readonly outage: Outage;
  /** What is saving it, unless it fails after all. */
  rescue: Rescue | undefined;
  countedAs?: Outcome | undefined;
}

/** A request, a message, a run of a job, or a call outside all of those, that has met a failing dependency. */
export class AffectedWork {
  /** The latest failure that a watcher saw, until a guarded call accounts for it. */
  suspect: Fault | undefined;
  /** Set for a run of a job. */
  ticket: string | undefined;
  /** The latest comes last. */
  private encounters: Encounter[] = [];
  private doubts: {
    readonly outage: Outage;
    readonly leftover: Leftover;
    readonly names: readonly string[];
  }[] = [];
  private hasFailed = false;
  private culprit: Encounter | undefined;

  constructor(
    private readonly request: RequestContext | undefined,
    private readonly log: OutageLog,
  ) {
    // The status is read from the response, since the app's own filter or handler may choose it.
    if (request instanceof HttpExchange && request.isAwaited)
      request.outgoing.once('close', () => this.onResponse(request));
  }

  get latest(): Encounter | undefined {
    return this.encounters.at(-1);
  }

  /** The latest outage that nothing has saved it from. */
  get unsaved(): Encounter | undefined {
    return this.encounters.findLast(({ rescue }) => !rescue);
  }

  meet(fault: Fault, rescue?: Rescue): Encounter {
    const outage = this.log.enter(fault, fault.since, () => describeCause(fault));
    const known = this.encounters.find((each) => each.outage === outage);
    // One request is one failure, however many tries and layers it takes.
    const isCounted = this.encounters.some(({ outage: { source } }) => isSameDependency(source, fault));
    if (!isCounted) outage.failures += 1;
    const encounter = known ?? { outage, rescue };
    this.encounters = [...this.encounters.filter((each) => each !== known), encounter].slice(-MAX_REMEMBERED);
    this.suspect = undefined;
    this.setRescue(encounter, rescue);
    return encounter;
  }

  setRescue(encounter: Encounter, rescue: Rescue | undefined): void {
    // A hold may end in a retry, and that in a fallback. Only the last of them has saved it.
    for (const each of this.encounters)
      if (isSameDependency(each.outage.source, encounter.outage.source)) each.rescue = undefined;
    encounter.rescue = rescue;
    if (this.request instanceof MessageScope) this.count();
  }

  suspectFault(fault: Fault): void {
    this.suspect = fault;
    // A held call is told once, but dials until the server is back.
    const held = this.encounters.find(({ rescue }) => rescue === 'hold');
    if (held && held.outage.source.address === fault.address) held.outage.extend();
  }

  /** Notes a 5xx. It is blamed on the failure that its error came from or, failing that, on the latest that it met. */
  fail(operation: string, fault = this.suspect): void {
    if (this.culprit) return;
    this.hasFailed = true;
    const held = this.latest?.rescue === 'hold' ? this.latest : undefined;
    this.culprit = fault ? this.meet(fault) : (this.unsaved ?? held);
    if (fault?.isWriteInDoubt) this.leaveDoubt(this.culprit, operation);
    if (this.request instanceof MessageScope) this.count();
  }

  /** Notes a 5xx for a bug. Only an error status is blamed for one, since `fetch` hands that on as if it were data. */
  failWithBug(operation: string): void {
    if (typeof this.suspect?.cause === 'number') return this.fail(operation);
    this.hasFailed = true;
    if (this.request instanceof MessageScope) this.count();
  }

  leave(encounter: Encounter | undefined, { kind, operation, step, ticket }: Omit<Leftover, 'at'>): Leftover {
    const names = { operation: shorten(operation), step: step && shorten(step) };
    const leftover = { kind, ...names, requestId: this.request?.id, ticket, at: Date.now() };
    encounter?.outage.addLeftover(leftover);
    return leftover;
  }

  /** Notes a write that may have happened. A plan knows the operation by its `policy`. */
  leaveDoubt(encounter: Encounter | undefined, operation: string, policy = operation): void {
    if (!encounter) return;
    const leftover = this.leave(encounter, { kind: 'unknownOutcome', operation });
    const doubt = { outage: encounter.outage, leftover, names: [operation, policy] };
    this.doubts = [...this.doubts, doubt].slice(-MAX_REMEMBERED);
  }

  /** A call with this name is no longer in doubt, since it was undone or the queue has taken it over. */
  resolveDoubt(name: string): void {
    const doubt = this.doubts.findLast(({ names }) => names.includes(name));
    doubt?.outage.removeLeftover(doubt.leftover);
    this.doubts = this.doubts.filter((each) => each !== doubt);
  }

  private onResponse({ outgoing, label }: HttpExchange): void {
    // A client that left before the response saw no 5xx, and was not saved either.
    if (!outgoing.headersSent) return;
    if (outgoing.statusCode >= 500 && !this.hasFailed) this.fail(label);
    this.count();
  }

  private count(): void {
    for (const encounter of this.encounters) {
      const { outage, rescue, countedAs } = encounter;
      const outcome = encounter === this.culprit ? 'failed' : this.hasFailed ? undefined : rescue;
      if (outcome === countedAs) continue;
      if (countedAs) outage.countRequest(countedAs, -1);
      if (outcome) outage.countRequest(outcome, 1);
      encounter.countedAs = outcome;
    }
  }
}

const shorten = (text: string): string => cleanText(text).slice(0, MAX_NAME_LENGTH);
