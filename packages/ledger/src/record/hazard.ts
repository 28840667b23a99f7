/** How a warning names a step. */
export interface StepName {
  /** Fixed words, such as "an INSERT". It never holds a value. */
  readonly seen: string;
  /** The host or table. */
  readonly target?: string | undefined;
}

/** Why running a method again might do something twice, or leave it half done. */
export interface Hazard extends StepName {
  readonly kind: keyof typeof REASONS;
  readonly reason: (typeof REASONS)[keyof typeof REASONS];
  /** The work may have been done, so that a plan must not take the step for failed. */
  readonly isInDoubt: boolean;
  /** Nothing was seen: a nested call only may have written. */
  readonly isPresumed?: boolean;
  /** For a gap: the watched steps on either side of it. */
  readonly after?: StepName | undefined;
  readonly before?: StepName | undefined;
  /** The branch of a `Promise.all`, or of its kin, that had the gap or that the failed method left running. */
  readonly branch?: StepName | undefined;
}

/** The reason that an event gives for each kind of hazard. */
const REASONS = {
  write: 'write-begun',
  'in-flight': 'in-flight',
  gap: 'unseen-wait',
  send: 'write-begun',
  failure: 'not-idempotent',
  transaction: 'in-transaction',
  unwatched: 'not-idempotent',
} as const;

export function hazardOf(kind: Hazard['kind'], { seen, target }: StepName, isInDoubt = true): Hazard {
  return { kind, reason: REASONS[kind], seen, target, isInDoubt };
}

export const writeHazard = (seen: string): Hazard => hazardOf('write', { seen });

export function gapHazard(after?: StepName, before?: StepName, branch?: StepName): Hazard {
  return { ...hazardOf('gap', { seen: 'a wait that we cannot see' }), after, before, branch };
}

export const failureHazard = (isInDoubt: boolean): Hazard =>
  hazardOf('failure', { seen: 'a failure after which the work may have been done' }, isInDoubt);
