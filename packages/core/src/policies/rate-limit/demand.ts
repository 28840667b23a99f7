import { BusinessException, ProgrammingException } from '../../../../errors/src/index.js';
import { toNumber, within } from '../../../../options/src/internal.js';
import { isObject } from '../../../../platform/src/internal.js';
import type { Demand } from './allowance.js';
import type { Limit } from './limit.js';
import type { ParsedRateLimit } from './rate-limit.options.js';

/** The options that set each call's cost under a limit, or exempt it. */
export type Metering = Pick<ParsedRateLimit, 'cost' | 'skip'>;

/** What the user's functions are called with: a method's arguments, or a request. */
export interface Metered {
  readonly self?: unknown;
  readonly args: readonly unknown[];
}

/** What the call asks of the limit, or `undefined` if it is exempt. */
export function demandOf(
  { name, settings }: Limit,
  { cost = 1, skip }: Metering,
  { self, args }: Metered,
): Demand | undefined {
  const ask = (option: unknown): unknown =>
    typeof option === 'function' ? Reflect.apply(option, self, args) : option;
  const amountOf = (option: string, given: unknown, least: number): number => {
    const amount = within(toNumber(ask(given)), least);
    if (amount !== undefined) return amount;
    throw new ProgrammingException(
      `The limit "${name}": ${option} must return a number, ${least} or more, synchronously.`,
    );
  };

  const isSkipped = ask(skip);
  // A promise would exempt every call.
  if (isObject(isSkipped))
    throw new ProgrammingException(`The limit "${name}": skip must return true or false, synchronously.`);
  const units = isSkipped ? 0 : Math.ceil(amountOf('cost', cost, 0));
  if (units === 0) return undefined;

  const limit = Math.floor(amountOf('limit', settings.limit, 0));
  const burst = limit === 0 ? 0 : (settings.burst ?? limit);
  if (units <= burst)
    return { rate: { algorithm: settings.algorithm, limit, per: settings.per, burst }, cost: units };
  // No wait would help, so it is the caller's to mend.
  throw new BusinessException('RATE_LIMITED', `This costs ${units}, and the limit allows ${burst} at most`, {
    status: 429,
  });
}
