import * as z from 'zod/mini';
import type { FailureKind } from '../../../core/src/index.js';
import { callback, option, toChoice } from '../../../options/src/internal.js';
import { catalogueList, type ErrorCatalogue } from './define-errors.js';
import { type ErrorFormatter, FORMAT_NAMES, type FormatName } from './http-body.js';

/** What `onError` is told. */
export interface ErrorReport {
  /** The thrown value itself, with all that its client put on it. */
  readonly error: unknown;
  readonly kind: FailureKind;
  readonly status: number;
  readonly code: string;
  readonly requestId: string | undefined;
}

/** How failures are answered and reported. */
export interface ErrorOptions {
  /** The place to alert: called for every 5xx, bug in a step, unresolved plan and dead letter. It is not awaited, and its own failure changes no answer. */
  readonly onError?: (report: ErrorReport) => unknown;
  /** Replaces the fixed texts, by code. */
  readonly messages?: Readonly<Record<string, string>>;
  /** The body of a failed HTTP response: `'problem'` is RFC 9457, `'nest'` is Nest's own, and a function gives any other. Default `'envelope'`. */
  readonly format?: FormatName | ErrorFormatter;
  /** What `defineErrors` returned in each part of the app. A code that two of them declare stops the boot. */
  readonly codes?: readonly ErrorCatalogue[];
}

export const errorShape = {
  onError: callback<NonNullable<ErrorOptions['onError']>>(),
  messages: z.record(z.string(), z.string('use text'), 'use an object of codes and their texts'),
  format: option('use "envelope", "problem", "nest" or a function', (input) =>
    typeof input === 'function' ? (input as ErrorFormatter) : toChoice(input, FORMAT_NAMES),
  ),
  codes: catalogueList,
};
