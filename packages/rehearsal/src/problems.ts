import { describeError } from '../../module/src/index.js';
import type { Fault } from './fault-injector.js';
import type { RehearsalRule } from './rehearse.options.js';
import { statusOf } from './rows.js';
import type { FaultPlan, RehearsalContext, Run } from './run.js';
import type { RehearsedStep } from './steps.js';

const HANGS = 'Nothing ended the wait. Add @Timeout, or give the client a timeout of its own.';
const HANGS_PROTECTED = `${HANGS} protectClients ends only a read of a database or Redis, in a request that has written nothing.`;

/** What went wrong in one run. */
export interface Problem {
  readonly rule: RehearsalRule;
  readonly step: RehearsedStep;
  readonly fault: Fault;
  readonly message: string;
  /** Problems of one rule that share this are mended together. It is missing where this run does not show it. */
  readonly cause: string | undefined;
}

type Symptom = Pick<Problem, 'rule' | 'message' | 'cause'>;

/** Applies each rule to a run. */
export function problemsIn(plan: FaultPlan, run: Run, baseline: Run, context: RehearsalContext): Problem[] {
  return [
    ...brokenData(run, baseline),
    ...repeats(plan, run, baseline),
    ...crashes(plan, run),
    ...misleadingStatus(run, baseline),
    ...hangs(plan, run, context),
  ].map((symptom) => ({ ...symptom, step: plan.step, fault: plan.fault }));
}

function brokenData({ checkFailure, appliedWrites }: Run, baseline: Run): Symptom[] {
  if (checkFailure === undefined) return [];
  const last = baseline.steps.all.find(({ id }) => id === appliedWrites.at(-1)?.id) ?? appliedWrites.at(-1);
  const after = last ? ` after ${[last.action, last.place].filter(Boolean).join(' at ')} took effect` : '';
  // The ids and amounts in a message differ between runs.
  const cause = checkFailure.replaceAll(/[\w-]*\d[\w-]*/g, '?');
  return [{ rule: 'broken', message: `The check failed${after}: ${checkFailure}`, cause }];
}

/** A write that the baseline run does not make, such as one that undoes another, is no repeat. */
function repeats({ step: faulted }: FaultPlan, run: Run, baseline: Run): Symptom[] {
  const countIn = ({ appliedWrites }: Run, signature: string): number =>
    appliedWrites.filter((step) => step.signature === signature).length;
  const unkeyed = new Map(
    run.appliedWrites.filter(({ call }) => !call.hasIdempotencyKey?.()).map((step) => [step.signature, step]),
  );
  // With no retry of ours, the client or a loop around it has sent the write again.
  const retry = run.events.findLast((event) => event.type === 'retry');
  const cause = retry?.operation ?? faulted.call.remote.address;
  const by = retry ? ` ${retry.operation} was retried.` : '';
  return [...unkeyed].flatMap(([signature, { action }]) => {
    const [times, usual] = [countIn(run, signature), countIn(baseline, signature)];
    const message = `${action} arrived ${times} times, and not ${usual}, with no idempotency key.${by}`;
    return usual > 0 && times > usual ? [{ rule: 'repeated' as const, message, cause }] : [];
  });
}

function crashes({ step, fault }: FaultPlan, { crashes: [crash] }: Run): Symptom[] {
  if (!crash) return [];
  const { name, message } = describeError(crash.error);
  // Only a lost response is limited to one call. The other faults also fail the later calls of that server.
  const unawaitedCall = fault === 'answer lost' ? (step.place ?? step.signature) : undefined;
  return [
    {
      rule: 'crashes',
      message: `Nothing handled this, which would end the process: ${name}: ${message}`,
      cause: crash.isRejection ? unawaitedCall : step.call.remote.address,
    },
  ];
}

function misleadingStatus(run: Run, baseline: Run): Symptom[] {
  const status = statusOf(run.result);
  if (status === undefined || status < 400 || status >= 500 || status === statusOf(baseline.result))
    return [];
  const message = `The outage was answered ${status}, which blames the caller. Let the dependency's error through.`;
  return [{ rule: 'misleading', message, cause: String(status) }];
}

function hangs({ step }: FaultPlan, run: Run, { protection }: RehearsalContext): Symptom[] {
  if (run.result) return [];
  const { remote } = step.call;
  return [
    { rule: 'hangs', message: protection?.covers(remote) ? HANGS_PROTECTED : HANGS, cause: remote.address },
  ];
}
