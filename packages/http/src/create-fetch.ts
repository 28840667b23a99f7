import { UpstreamException } from '../../core/src/index.js';
import { attemptIn, currentScope, outsideCall, runningAttempt } from '../../core/src/internal.js';
import { HttpRequest, wasDeclined } from '../../ledger/src/internal.js';
import { parseOptions } from '../../options/src/internal.js';
import { readErrorBody } from './error-body.js';
import { type FetchOptions, fetchSchema } from './fetch.options.js';
import { prepareRequest } from './prepare-request.js';
import { REQUEST_LIMITS, type RequestLimits } from './request-limits.js';
import { Transfer } from './transfer.js';

/** Like the global `fetch`, but a status of 400 or more is thrown as an `UpstreamException`. */
export type GuardedFetch = (input: string | URL | Request, init?: RequestInit) => Promise<Response>;

/** Wraps the global `fetch` with connect and read timeouts, the current call's signal, and errors that say what happened. */
export function createFetch(options: FetchOptions = {}): GuardedFetch {
  const settings = parseOptions(fetchSchema, options, 'createFetch');

  return async (input, init = {}) => {
    const attempt = runningAttempt();
    const tool = attempt?.findNote<RequestLimits>(REQUEST_LIMITS);
    const limits = {
      connect: tool?.connect ?? settings.connect ?? 3_000,
      read: tool?.read ?? settings.read ?? 15_000,
    };
    const request = prepareRequest(input, init, settings, limits.read);
    const { method, origin, key } = request;
    const takeBackKey = /^(POST|PATCH)$/.test(method) ? key?.use() : undefined;
    // Entered here, not by the watcher, which cannot tell that our connect timeout sent nothing.
    const [sender, ledger] = [attemptIn(currentScope()), currentScope()?.ledger];
    const entry = ledger && new HttpRequest(ledger, method, origin);
    const callSignal = attempt?.signal;
    const transfer = new Transfer(request, limits, currentScope());

    let response: Response;
    try {
      const storing = takeBackKey && sender?.call.keys.flush();
      if (storing) await storing;
      const loss = currentScope()?.request?.lease?.loss();
      if (loss) throw loss;
      response = await outsideCall(() => transfer.send(init, callSignal), "the app's");
    } catch (error) {
      if (!transfer.mayHaveArrived) takeBackKey?.();
      entry?.onNoResponse(transfer.mayHaveArrived);
      throw error;
    }
    // The first server of a redirect may have done the work, whatever the last one says.
    const isDeclined = wasDeclined(response.status) && !response.redirected;
    if (isDeclined) takeBackKey?.();
    if (response.redirected && entry?.kind === 'write') entry.wrote();
    entry?.onResponse(response.status);

    if (response.status < 400) return response;
    throw UpstreamException.fromResponse(response, { method, body: await readErrorBody(response) });
  };
}
