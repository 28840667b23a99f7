import { runningAttempt } from '../../core/src/context/current-call.js';
import { detached } from '../../core/src/context/detached.js';
import { UpstreamException } from '../../core/src/exceptions/upstream.exception.js';
import { hadNoEffect, isWriteMethod } from '../../core/src/retry/write-watch.js';
import { readErrorBody } from './error-body.js';
import { type FetchOptions, fetchSettings } from './fetch.options.js';
import { prepareRequest } from './prepare-request.js';
import { Transfer } from './transfer.js';

/** Like the global `fetch`, but a status of 400 or more is thrown as an `UpstreamException`. */
export type GuardedFetch = (input: string | URL | Request, init?: RequestInit) => Promise<Response>;

/** Wraps the global `fetch` with connect and read timeouts, the current call's signal, and errors that say what happened. */
export function createFetch(options: FetchOptions = {}): GuardedFetch {
  const settings = fetchSettings(options);

  return async (input, init = {}) => {
    const attempt = runningAttempt();
    const tool = attempt?.findSelfOrCaller(({ call }) => call.operation.tool !== undefined)?.call.operation
      .tool;
    const limits = {
      connect: tool?.connect ?? settings.connect ?? 3_000,
      read: tool?.read ?? settings.read ?? 15_000,
    };
    const { target, method, headers, origin, signal } = prepareRequest(input, init, settings, attempt);
    const transfer = new Transfer({
      method,
      origin,
      limits,
      signals: [attempt?.signal, signal],
      via: init.dispatcher,
    });

    // Counted here, not by the general watch, which cannot tell that our connect timeout sent nothing.
    const writer = isWriteMethod(method) ? attempt : undefined;
    writer?.countWrite(1);
    let response: Response;
    try {
      response = await detached(() => transfer.send(target, { ...init, headers }));
    } catch (error) {
      if (transfer.neverConnected) writer?.countWrite(-1);
      throw error;
    }
    if (!response.redirected && hadNoEffect(response.status)) writer?.countWrite(-1);

    if (response.status < 400) return response;
    throw UpstreamException.fromResponse(response, { method, body: await readErrorBody(response) });
  };
}
