import { addressOfUrl } from '../../../ledger/src/internal.js';
import { followSignal, now, startTimer, type Stop } from '../../../platform/src/internal.js';
import type { ClientCall, FailedRead, Protection } from '../adapter/client-adapter.js';

export type Outcome<Response> = PromiseSettledResult<Response>;

/** A GET or HEAD, as its client's adapter describes it. */
export interface HttpRead<Response> {
  readonly signal: AbortSignal | undefined;
  /** The client's own timeout, which covers all the tries. */
  readonly timeout?: number | undefined;
  sendAgain(timeLeft: number): Promise<Response>;
  /** Returns `undefined` for an outcome that did not come from a real connection, such as a mock's. */
  describe(outcome: Outcome<Response>): FailedRead | undefined;
  /** Whether the request would still be the same, if it shares an object with the app. */
  isUnchanged?(): boolean;
  /** Frees the connection of a response that the caller will not get. */
  discard(outcome: Outcome<Response>): void;
}

export const isResendable = (method: unknown): boolean =>
  typeof method === 'string' && /^(GET|HEAD)$/i.test(method);

export function beginRead(protection: Protection, url: string): ClientCall | undefined {
  if (!/^https?:\/\//i.test(url)) return undefined;
  return protection.begin({ kind: 'http', address: addressOfUrl(url) });
}

/** Settles like the last try. The first one is already under way. */
export async function resendRead<Response>(
  call: ClientCall,
  firstTry: Promise<Response>,
  read: HttpRead<Response>,
): Promise<Response> {
  const deadline = now() + (read.timeout ?? Infinity);
  let outcome = await settle(firstTry);
  for (;;) {
    const failure = read.describe(outcome);
    const isReported = failure && (failure.status === undefined || call.resendsStatus(failure.status));
    if (!isReported || !(await waitToResend(call, failure, read.signal, deadline))) break;
    if (read.isUnchanged?.() === false) break;
    read.discard(outcome);
    outcome = await settle(read.sendAgain(Math.max(1, Math.ceil(deadline - now()))));
  }
  if (outcome.status === 'rejected') throw outcome.reason;
  return outcome.value;
}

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
  if (signal?.aborted || now() >= deadline) return false;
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
