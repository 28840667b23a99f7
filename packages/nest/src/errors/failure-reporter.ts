import { Logger } from '@nestjs/common';
import { diagnose } from '../../../core/src/classify/classify.js';
import type { Diagnosis } from '../../../core/src/classify/verdict.js';
import type { Scope } from '../../../core/src/context/scope.js';
import { LOG_CONTEXT } from '../log-context.js';
import { cleanText } from '../log/clean-text.js';
import { logEntryOf, stackOf } from '../log/log-entry.js';
import { answerFor } from './answer-for.js';
import type { ErrorOptions } from './error.options.js';
import { type Answer, standardAnswer } from './standard-answers.js';

/** Where a failure came out. */
export interface Occasion {
  readonly requestId: string;
  readonly scope: Scope;
  /** The route or handler, such as `GET /orders/:id`. */
  readonly label: string;
  readonly hungUp?: boolean;
}

/** Turns a failure into its answer, and logs it once. It is the same for every transport, and never throws. */
export class FailureReporter {
  private readonly logger = new Logger(LOG_CONTEXT);

  constructor(
    readonly options: ErrorOptions = {},
    private readonly diagnoseError: (error: unknown) => Diagnosis = diagnose,
  ) {}

  report(error: unknown, occasion: Occasion): Answer {
    const diagnosis = this.diagnoseError(error);
    const answer = attempt(() => answerFor(error, diagnosis)) ?? standardAnswer('INTERNAL_ERROR');
    attempt(() => this.log(error, diagnosis, answer, occasion));
    return {
      ...answer,
      retriesSpent: diagnosis.retriesSpent || occasion.scope.failures.find(error)?.retriesSpent,
    };
  }

  private log(error: unknown, { kind }: Diagnosis, { status, code }: Answer, occasion: Occasion): void {
    const { requestId, scope, label, hungUp } = occasion;
    const summary = `${cleanText(`${label} failed with ${status} ${code}`)} [request_id=${requestId}]`;
    const causedByHangUp = hungUp === true && kind === 'cancelled';
    if (status < 500 || causedByHangUp) return this.logger.debug(summary);

    const context = scope.failures.find(error)?.context;
    this.logger.error(logEntryOf({ summary, requestId, status, code, kind, error, context }), stackOf(error));
  }
}

/** A thrown value can have getters that throw, and a logger can fail. Neither may cost the client its answer. */
function attempt<Result>(work: () => Result): Result | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}
