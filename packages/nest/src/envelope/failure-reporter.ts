import { ConsoleLogger, Logger } from '@nestjs/common';
import { currentRequestId } from '../../../core/src/index.js';
import {
  type AppEvent,
  outsideCall,
  type RequestScope,
  runInScope,
  type Runtime,
  type Scope,
  type Sent,
  signalIncident,
} from '../../../core/src/internal.js';
import { SystemException } from '../../../errors/src/index.js';
import {
  causeChain,
  classifyFully,
  cleanMessageOf,
  cleanText,
  errorClassName,
  type FullVerdict,
  toPlainJson,
  unwrap,
} from '../../../errors/src/internal.js';
import { isAbortReason } from '../../../ledger/src/internal.js';
import { readText, unlessThrown } from '../../../platform/src/internal.js';
import { LOG_CONTEXT } from '../log/log-context.js';
import { logEntryOf } from '../log/log-entry.js';
import { verdictBySourceOfInput } from './client-input.js';
import { refuseDuplicateCodes } from './define-errors.js';
import type { Answer } from './envelope.js';
import type { ErrorOptions, ErrorReport } from './error.options.js';
import { formattedBodyOf, httpBodyOf } from './http-body.js';
import { responseFor } from './response-for.js';
import { messageOf, type ResponseDraft, standardResponse } from './standard-responses.js';

type WordedResponse = ResponseDraft & { readonly message: string };

/** The request or message in which a failure reached the filter. */
export interface FailureSite {
  readonly scope: Scope;
  /** The route or handler, such as `GET /orders/:id`. */
  readonly label: string;
  readonly hungUp?: boolean;
}

/** A request that was shed before any work. Logging each one in full would deepen the overload. */
export class ShedException extends SystemException {}

/** A stored failure, replayed to a repeated request. The client must not retry it. */
export class ReplayedFailure extends SystemException {}

/** How Node, the body parsers and multer tell of a request or response that was cut off. */
const CUT_OFF = /^(aborted|request aborted|request closed|premature close)$/i;

/**
 * Turns a failure into its response, and logs it once. Every transport uses this class, and it never throws: neither
 * a thrown value's getters nor a failing logger may cost the client its response.
 */
export class FailureReporter {
  /** `errors.filter: false` leaves exceptions to Nest and to the app's own filters. */
  readonly hasFilter: boolean;
  private readonly logger = new Logger(LOG_CONTEXT);
  private readonly texts: ReadonlyMap<string, string>;

  constructor(
    readonly options: ErrorOptions & { readonly filter?: boolean } = {},
    /** Missing for a filter that is used without the module. */
    private readonly runtime?: Runtime,
  ) {
    this.hasFilter = options.filter !== false;
    refuseDuplicateCodes(options.codes ?? []);
    this.texts = new Map(Object.entries(options.messages ?? {}));
  }

  /** What a client is told of the failure. */
  answerTo(error: unknown, verdict = this.classifyError(error)): WordedResponse {
    const draft =
      unlessThrown(() => responseFor(unwrap(error), verdict)) ?? standardResponse('INTERNAL_ERROR');
    return { ...draft, message: messageOf(draft, this.texts) };
  }

  /** Logs a failed request or message, and returns its response. */
  report(error: unknown, { scope, label, hungUp }: FailureSite): Answer {
    const judged = this.classifyError(error);
    const sent = (): Sent | undefined => (scope.request as Partial<RequestScope> | undefined)?.sent;
    const verdict = unlessThrown(() => verdictBySourceOfInput(judged, sent)) ?? judged;
    const { status, code, message, details, retryAfterMs } = this.answerTo(error, verdict);
    const requestId = scope.request?.id ?? '';
    const report = { error, kind: verdict.kind, status, code, requestId };

    const isRoutine =
      status < 500 ||
      unlessThrown(() => error instanceof ShedException) ||
      (hungUp && isCausedByDisconnect(error, verdict));
    if (isRoutine) unlessThrown(() => this.logger.debug(summaryOf(label, report)));
    else runInScope(scope, () => this.raise(label, report));

    if (this.runtime && status >= 500)
      signalIncident(this.runtime, { type: 'server-error', request: scope.request, operation: label, error });
    if (this.runtime?.events.observed)
      this.runtime.events.emit<AppEvent>({
        type: 'error-answer',
        ...report,
        policy: code,
        operation: cleanText(label),
      });

    const isFinal =
      verdict.isFinal === true ||
      unlessThrown(() => error instanceof ReplayedFailure) ||
      scope.failures.find(error)?.isFinal === true;
    return { status, code, message, details: toPlainJson(details), requestId, retryAfterMs, isFinal };
  }

  /** The HTTP body in the app's format. If its function fails, the client still gets the envelope. */
  bodyOf(answer: Answer, exception: unknown, request: unknown): unknown {
    const { format = 'envelope' } = this.options;
    if (typeof format === 'string') return httpBodyOf(answer, format);
    try {
      return formattedBodyOf(answer, format, exception, request);
    } catch (fault) {
      unlessThrown(() =>
        this.logger.warn(`errors.format failed, so the envelope was sent: ${cleanMessageOf(fault)}`),
      );
      return httpBodyOf(answer, 'envelope');
    }
  }

  /** Reports a failure that no client is waiting for, whatever its status. */
  alert(error: unknown, label: string): void {
    const verdict = this.classifyError(error);
    const { status, code } = this.answerTo(error, verdict);
    this.raise(label, { error, kind: verdict.kind, status, code, requestId: currentRequestId() });
  }

  classifyError(error: unknown): FullVerdict {
    return this.runtime ? this.runtime.classify(error) : classifyFully(error);
  }

  /** What the logger and `onError` send is not the work of the call that failed. */
  private raise(label: string, report: ErrorReport): void {
    outsideCall(() => this.logAndNotify(label, report), "the app's");
  }

  private logAndNotify(label: string, report: ErrorReport): void {
    unlessThrown(() => {
      const { stack, ...entry } = logEntryOf(summaryOf(label, report), report);
      // Nest's own logger prints a separate stack well. nestjs-pino would take it for the message.
      if (this.logger.localInstance instanceof ConsoleLogger) this.logger.error(entry, stack);
      else this.logger.error({ ...entry, stack });
    });
    new Promise((resolve) => resolve(this.options.onError?.(report))).catch((fault: unknown) =>
      unlessThrown(() => this.logger.warn(`errors.onError threw ${errorClassName(fault)}${idTagOf(report)}`)),
    );
  }
}

const idTagOf = ({ requestId }: ErrorReport): string => (requestId ? ` [request_id=${requestId}]` : '');

function summaryOf(label: string, report: ErrorReport): string {
  return cleanText(`${label} failed with ${report.status} ${report.code}`) + idTagOf(report);
}

function isCausedByDisconnect(error: unknown, { kind }: FullVerdict): boolean {
  return (
    kind === 'cancelled' ||
    isAbortReason(error) ||
    causeChain(error).some((link) => CUT_OFF.test(readText(link, 'message') ?? ''))
  );
}
