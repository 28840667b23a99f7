import {
  type CustomResponse,
  type FullVerdict,
  isRetryable,
  type Verdict,
  withRetryAfter,
} from '../verdict/verdict.js';
import { BROKEN, BUG, BUSINESS, CANCELLED, UNRECOGNISED } from '../verdict/verdicts.js';

/** What a classifier knows of an error. The rest comes from the built-in verdict. */
export type PartialVerdict = Partial<Verdict> & CustomResponse;

/** Teaches the app an error of its own. It sees the thrown value and each of its causes, before the built-in rules. */
export type Classifier = (error: unknown) => PartialVerdict | undefined;

const BY_KIND = { business: BUSINESS, system: BROKEN, programming: BUG, cancelled: CANCELLED };

/** Merges what a custom classifier returned into the built-in verdict. */
export function withCustomVerdict(
  builtIn: FullVerdict | undefined,
  { status, code, message, ...opinion }: PartialVerdict,
): FullVerdict {
  const known = builtIn ?? UNRECOGNISED;
  const kind = opinion.kind ?? (!builtIn && status !== undefined && status < 500 ? 'business' : known.kind);
  const base = kind === known.kind ? known : { ...BY_KIND[kind], method: known.method };
  const merged: FullVerdict = {
    kind,
    decision: opinion.decision ?? base.decision,
    delivery: opinion.delivery ?? base.delivery,
    countsAgainstBreaker: opinion.countsAgainstBreaker ?? base.countsAgainstBreaker,
    method: opinion.method?.toUpperCase() ?? base.method,
    isFinal: base.isFinal,
    category: known.category === 'unrecognised' || kind === 'programming' ? 'other' : known.category,
  };

  const isNewBusiness = kind === 'business' && known.kind !== 'business';
  const answer = { status: status ?? (isNewBusiness ? 400 : undefined), code, message };
  const isNewlyTransient = isRetryable(merged) && !isRetryable(known);
  return withRetryAfter(
    { ...merged, answer, category: isNewlyTransient ? 'unavailable' : merged.category },
    opinion.retryAfterMs ?? base.retryAfterMs,
  );
}
