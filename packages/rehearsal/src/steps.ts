import type { Runtime } from '../../core/src/internal.js';

const MAX_STEPS = 1_000;
const SQL = /^(postgres|mysql)/;
const MAX_DETAIL = 2_000;

type SeenCall = Parameters<NonNullable<Runtime['dependencies']['observer']>>[0];

/** One call of a dependency in one run of the scenario. */
export interface RehearsedStep {
  readonly call: SeenCall;
  /** For a person, as in `POST /charges (http 127.0.0.1:4000)`. */
  readonly name: string;
  /** The same for the same work in every run. */
  readonly signature: string;
  /** The signature, and which call with it this is. */
  readonly id: string;
  state: 'in flight' | 'done' | 'failed';
  /** A fault kept it from its server, whatever its client believes. */
  isBlocked: boolean;
  /** The server did it, and a fault took the answer. */
  isAnswerLost: boolean;
}

/** Ids, times and values differ between runs. */
function generalised({ remote: { kind }, detail }: SeenCall): string {
  const text = typeof detail === 'string' ? detail.slice(0, MAX_DETAIL) : '';
  if (SQL.test(kind)) return text.replaceAll(/'[^']*'|\d+/g, '?');
  return (kind.startsWith('http') ? text.split('?')[0]! : text).replaceAll(/[^/:]+/g, (part) =>
    /\d/.test(part) && !/^v\d$/.test(part) ? '…' : part,
  );
}

export function signatureOf(call: SeenCall): string {
  return JSON.stringify([call.remote.address, call.statement.seen, call.statement.target, generalised(call)]);
}

/** The steps of one run, in the order in which they began. */
export class Steps {
  readonly all: RehearsedStep[] = [];

  add(call: SeenCall): RehearsedStep | undefined {
    const { remote, statement } = call;
    const signature = signatureOf(call);
    const twins = this.all.filter((step) => step.signature === signature).length;
    // Of an unknown client, only its address is known.
    if (this.all.length >= MAX_STEPS || (remote.kind === 'tcp' && twins > 0)) return undefined;
    const what = [
      statement.seen.replace(/^an? /, ''),
      statement.target ?? (SQL.test(remote.kind) ? '' : generalised(call)),
    ];
    const name = `${what.join(' ').trim()} (${remote.kind} ${remote.address})`;
    const state = remote.kind === 'tcp' ? 'failed' : 'in flight';
    const step: RehearsedStep = {
      call,
      name,
      signature,
      id: `${signature} ${twins}`,
      state,
      isBlocked: false,
      isAnswerLost: false,
    };
    this.all.push(step);
    return step;
  }

  get inFlight(): RehearsedStep[] {
    return this.all.filter(({ state }) => state === 'in flight');
  }

  /** The writes that took effect. One in a transaction did so only if its COMMIT did. */
  get stood(): RehearsedStep[] {
    const stood: RehearsedStep[] = [];
    const uncommitted = new Map<object, RehearsedStep[]>();
    for (const step of this.all) {
      const { transaction, statement, isWrite } = step.call;
      const arrived = step.isAnswerLost || (step.state === 'done' && !step.isBlocked);
      const pending = (transaction && uncommitted.get(transaction)) ?? [];
      if (arrived && isWrite) (transaction ? pending : stood).push(step);
      if (arrived && statement.kind === 'commit') stood.push(...pending);
      if (transaction)
        uncommitted.set(transaction, /^(commit|rollback)$/.test(statement.kind) ? [] : pending);
    }
    return stood;
  }
}
