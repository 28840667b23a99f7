import { retryAfterMs } from '../../../errors/src/internal.js';
import { addressOfUrl } from '../../../ledger/src/internal.js';
import { followSignal, now, readInteger, startTimer, type Stop } from '../../../platform/src/internal.js';
import type { ClientCall, FailedRead, Protection } from '../adapter/client-adapter.js';

export type Outcome<Response> = PromiseSettledResult<Response>;

/** A GET or HEAD, as its client's adapter describes it. */
export interface HttpRead<Response> {
  readonly signal: AbortSignal | undefined;
  /** The client's own timeout, which covers all the tries. */
  readonly timeout?: number | undefined;
  /** For a client that can be cancelled without a signal. */
  isCancelled?(): boolean;
  sendAgain(timeLeft: number): Promise<Response>;
  /** Returns `undefined` for a success, a mock's outcome, or one that came after a redirect had been answered. */
  describe(outcome: Outcome<Response>): FailedRead | undefined;
  /** Keeps a response readable during the later tries. Returns the function that discards it. */
  keep?(outcome: Outcome<Response>): Stop;
}

export const isResendable = (method: unknown): boolean =>
  typeof method === 'string' && /^(GET|HEAD)$/i.test(method);

export function beginRead(protection: Protection, url: string): ClientCall | undefined {
  if (!/^https?:\/\//i.test(url)) return undefined;
  return protection.begin({ kind: 'http', address: addressOfUrl(url) });
}

/** Settles like the last try, or like the last that got a response if a later one got none. The first one is already under way. */
export async function resendRead<Response>(
  call: ClientCall,
  firstTry: Promise<Response>,
  read: HttpRead<Response>,
): Promise<Response> {
  const deadline = now() + (read.timeout ?? Infinity);
  let outcome = await settle(firstTry);
  let answered: { readonly outcome: Outcome<Response>; readonly discard: Stop | undefined } | undefined;
  for (;;) {
    const failure = read.describe(outcome);
    const isReported = failure && (failure.status === undefined || call.resendsStatus(failure.status));
    if (!isReported || !(await waitToResend(call, failure, read.signal, deadline))) break;
    if (read.isCancelled?.()) break;
    if (failure.status !== undefined) {
      answered?.discard?.();
      answered = { outcome, discard: read.keep?.(outcome) };
    }
    outcome = await settle(read.sendAgain(Math.max(1, Math.ceil(deadline - now()))));
  }
  if (answered && !hasResponse(outcome) && !read.signal?.aborted) outcome = answered.outcome;
  else answered?.discard?.();
  if (outcome.status === 'rejected') throw outcome.reason;
  return outcome.value;
}

/** axios rejects with the response for an error status. */
const hasResponse = (outcome: Outcome<unknown>): boolean =>
  outcome.status === 'fulfilled' || (readInteger(outcome.reason, 'response', 'status') ?? 0) >= 400;

const settle = <Response>(sending: Promise<Response>): Promise<Outcome<Response>> =>
  sending.then(
    (value) => ({ status: 'fulfilled', value }),
    (reason: unknown) => ({ status: 'rejected', reason }),
  );

function waitToResend(
  call: ClientCall,
  failure: FailedRead,
  signal: AbortSignal | undefined,
  deadline: number,
): Promise<boolean> | boolean {
  const askedMs = retryAfterMs({ 'retry-after': failure.retryAfter }) ?? 0;
  if (signal?.aborted || now() + askedMs >= deadline) return false;
  return new Promise((resolve) => {
    const stops: Stop[] = [];
    const end = (resends: boolean): void => {
      for (const stop of stops) stop();
      resolve(resends);
    };
    const cancel = call.resend(failure, { retry: () => end(true), fail: () => end(false) });
    if (!cancel) return end(false);
    const giveUp = (): void => {
      cancel();
      end(false);
    };
    if (signal) stops.push(followSignal(signal, giveUp));
    if (deadline < Infinity) stops.push(startTimer(deadline - now(), giveUp));
  });
}
