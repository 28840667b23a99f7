import type { Runtime } from '../../core/src/internal.js';
import { queryName } from './query-name.js';

const MAX_STEPS = 1_000;
const SQL = /^(postgres|mysql)/;
const MAX_DETAIL = 2_000;

type ObservedCall = Parameters<NonNullable<Runtime['dependencies']['observer']>>[0];

/** One call of a dependency in one run of the scenario. */
export interface RehearsedStep {
  readonly call: ObservedCall;
  /** What it does, such as `POST /charges` or `SELECT orders`. */
  readonly action: string;
  /** The `file:line` in the app. Only a run with no fault finds it. */
  readonly place: string | undefined;
  /** The name in reports, such as `POST /charges (http 127.0.0.1:4000)`. */
  readonly name: string;
  /** Identifies the same work in every run. */
  readonly signature: string;
  /** The signature, and the number of earlier calls that have it. */
  readonly id: string;
  state: 'in flight' | 'done' | 'failed';
  /** A fault kept the call from its server, whatever the client reports. */
  isBlocked: boolean;
  /** The server did the work, and a fault dropped the response. */
  isResponseLost: boolean;
}

/** Masks ids, times and values, which differ between runs. */
function normalizedDetail({ remote: { kind }, detail }: ObservedCall): string {
  const text = typeof detail === 'string' ? detail.slice(0, MAX_DETAIL) : '';
  if (SQL.test(kind)) return text.replaceAll(/'[^']*'|\d+/g, '?');
  return (kind.startsWith('http') ? text.split('?')[0]! : text).replaceAll(/[^/:]+/g, (part) =>
    /\d/.test(part) && !/^v\d$/.test(part) ? '…' : part,
  );
}

function actionOf(call: ObservedCall): string {
  const { remote, statement, detail } = call;
  const verb = statement.seen.replace(/^an? /, '');
  if (!SQL.test(remote.kind)) return `${verb} ${statement.target ?? normalizedDetail(call)}`.trim();
  const isQuery = verb.startsWith('query') && typeof detail === 'string';
  const name = isQuery ? queryName(detail, remote.kind === 'mysql' ? 'mysql' : 'postgres') : undefined;
  return name ?? `${verb} ${statement.target ?? ''}`.trim();
}

export function signatureOf(call: ObservedCall): string {
  return JSON.stringify([
    call.remote.address,
    call.statement.seen,
    call.statement.target,
    normalizedDetail(call),
  ]);
}

/** The steps of one run, in the order in which they began. */
export class Steps {
  readonly all: RehearsedStep[] = [];

  add(call: ObservedCall, place: string | undefined): RehearsedStep | undefined {
    const { remote } = call;
    const signature = signatureOf(call);
    const earlierCalls = this.all.filter((step) => step.signature === signature).length;
    // Only the address of an unwatched client's call is known.
    if (this.all.length >= MAX_STEPS || (remote.kind === 'tcp' && earlierCalls > 0)) return undefined;
    const action = actionOf(call);
    const state = remote.kind === 'tcp' ? 'failed' : 'in flight';
    const step: RehearsedStep = {
      call,
      action,
      place,
      name: `${action} (${remote.kind} ${remote.address})`,
      signature,
      id: `${signature} ${earlierCalls}`,
      state,
      isBlocked: false,
      isResponseLost: false,
    };
    this.all.push(step);
    return step;
  }

  get inFlight(): RehearsedStep[] {
    return this.all.filter(({ state }) => state === 'in flight');
  }

  /** The writes that took effect. One in a transaction did so only if its COMMIT did. */
  get appliedWrites(): RehearsedStep[] {
    const appliedWrites: RehearsedStep[] = [];
    const uncommitted = new Map<object, RehearsedStep[]>();
    for (const step of this.all) {
      const { transaction, statement, isWrite } = step.call;
      const arrived = step.isResponseLost || (step.state === 'done' && !step.isBlocked);
      const pending = (transaction && uncommitted.get(transaction)) ?? [];
      if (arrived && isWrite) (transaction ? pending : appliedWrites).push(step);
      if (arrived && statement.kind === 'commit') appliedWrites.push(...pending);
      if (transaction)
        uncommitted.set(transaction, /^(commit|rollback)$/.test(statement.kind) ? [] : pending);
    }
    return appliedWrites;
  }
}
