/** Why running a method again might do something twice, or leave it half done. */
export interface Hazard {
  readonly reason: 'write-begun' | 'in-flight' | 'unseen-wait' | 'not-idempotent' | 'in-transaction';
  /** What was seen, such as "an INSERT". It never holds a value. */
  readonly seen: string;
  /** The work may have been done, so that a plan must not take the step for failed. */
  readonly isInDoubt: boolean;
}

export const writeHazard = (seen: string): Hazard => ({ reason: 'write-begun', seen, isInDoubt: true });

export const inFlightHazard = (seen: string): Hazard => ({ reason: 'in-flight', seen, isInDoubt: true });

export const waitHazard = (isInDoubt: boolean): Hazard => ({
  reason: 'unseen-wait',
  seen: 'a wait that we cannot see',
  isInDoubt,
});

export const failureHazard = (isInDoubt: boolean): Hazard => ({
  reason: 'not-idempotent',
  seen: 'a failure after which the work may have been done',
  isInDoubt,
});

const weightOf = ({ reason, isInDoubt }: Hazard): number =>
  reason === 'write-begun' ? 4 : Number(isInDoubt) * 2 + Number(reason === 'not-idempotent');

/** A ledger keeps only its gravest hazard, and of equals the first. */
export function graver(known: Hazard | undefined, added: Hazard): Hazard {
  return known && weightOf(known) >= weightOf(added) ? known : added;
}
