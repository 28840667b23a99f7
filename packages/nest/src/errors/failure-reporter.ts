import { Logger } from '@nestjs/common';
import { diagnose } from '../../../core/src/classify/classify.js';
import { causeChain, readText } from '../../../core/src/classify/thrown-value.js';
import type { Diagnosis } from '../../../core/src/classify/verdict.js';
import { runInScope, type Scope } from '../../../core/src/context/scope.js';
import { errorClassName } from '../../../core/src/runtime/warnings.js';
import { LOG_CONTEXT } from '../log-context.js';
import { cleanText } from '../log/clean-text.js';
import { logEntryOf } from '../log/log-entry.js';
import { ShedException } from '../routes/shed-request.js';
import { answerFor } from './answer-for.js';
import { refuseDuplicateCodes } from './define-errors.js';
import { type Answer, toPlainJson } from './envelope.js';
import type { ErrorOptions, ErrorReport } from './error.options.js';
import { messageOf, standardAnswer } from './standard-answers.js';

/** Where a failure came out. */
export interface Occasion {
  readonly scope: Scope;
  /** The route or handler, such as `GET /orders/:id`. */
  readonly label: string;
  readonly hungUp?: boolean;
}

/** How Node, the body parsers and multer tell of a request or response that was cut off. */
const CUT_OFF = /^(aborted|request aborted|request closed|premature close)$/i;

/** Turns a failure into its answer, and logs it once. It is the same for every transport, and never throws. */
export class FailureReporter {
  private readonly logger = new Logger(LOG_CONTEXT);
  private readonly texts: ReadonlyMap<string, string>;

  constructor(
    readonly options: ErrorOptions & { readonly filter?: boolean } = {},
    private readonly diagnoseError: (error: unknown) => Diagnosis = diagnose,
  ) {
    refuseDuplicateCodes(options.codes ?? []);
    this.texts = new Map(Object.entries(options.messages ?? {}));
  }

  report(error: unknown, { scope, label, hungUp }: Occasion): Answer {
    const diagnosis = this.diagnoseError(error);
    const draft = attempt(() => answerFor(error, diagnosis)) ?? standardAnswer('INTERNAL_ERROR');
    const { status, code, retryAfterMs } = draft;
    const { kind } = diagnosis;
    const requestId = scope.request?.id ?? '';
    const record = scope.failures.find(error);

    const summary = `${cleanText(`${label} failed with ${status} ${code}`)} [request_id=${requestId}]`;
    if (
      status < 500 ||
      attempt(() => error instanceof ShedException) ||
      (hungUp && isCausedByHangUp(error, diagnosis))
    ) {
      attempt(() => this.logger.debug(summary));
    } else {
      attempt(() =>
        this.logger.error(
          logEntryOf({ summary, requestId, status, code, kind, error, context: record?.context }),
        ),
      );
      runInScope(scope, () => this.alert({ error, kind, status, code, requestId }));
    }

    const retriesSpent = diagnosis.retriesSpent === true || record?.retriesSpent === true;
    return {
      status,
      code,
      message: messageOf(draft, this.texts),
      details: toPlainJson(draft.details),
      requestId,
      retryAfterMs,
      retriesSpent,
    };
  }

  private alert(report: ErrorReport): void {
    new Promise((resolve) => resolve(this.options.onError?.(report))).catch((fault: unknown) =>
      attempt(() =>
        this.logger.warn(`errors.onError threw ${errorClassName(fault)} [request_id=${report.requestId}]`),
      ),
    );
  }
}

function isCausedByHangUp(error: unknown, { kind }: Diagnosis): boolean {
  return (
    kind === 'cancelled' || causeChain(error).some((link) => CUT_OFF.test(readText(link, 'message') ?? ''))
  );
}

/** A thrown value can have getters that throw, and a logger can fail. Neither may cost the client its answer. */
function attempt<Result>(work: () => Result): Result | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}
