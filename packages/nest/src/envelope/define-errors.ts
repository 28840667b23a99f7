import * as z from 'zod/mini';
import {
  type AppException,
  BusinessException,
  ConfigurationError,
  SystemException,
  type SystemExceptionOptions,
} from '../../../core/src/index.js';
import { errorStatus, option, parseOptions, settingsWith } from '../../../options/src/internal.js';
import { read } from '../../../platform/src/internal.js';
import { STANDARD_ERRORS } from './standard-responses.js';

/** One code of the app. */
export interface ErrorDefinition {
  /** A 4xx makes a `BusinessException`, and a 5xx a `SystemException`. */
  readonly status: number;
  /** What the client reads: text, or a function of one argument. */
  readonly message: string | ((values: never) => string);
}

/** What can be added where a declared error is thrown. */
export type ThrowOptions = Omit<SystemExceptionOptions, 'status' | 'publicMessage'>;

/** A declared code. */
export interface DeclaredError<Code extends string = string> extends ErrorDefinition {
  readonly code: Code;
  /** Whether a caught error has this code. */
  is(error: unknown): boolean;
}

type Factory<Message> = Message extends (values: infer Values) => string
  ? (values: Values, options?: ThrowOptions) => AppException
  : (options?: ThrowOptions) => AppException;

/** What `defineErrors` returns: for each code, the function that makes its exception. */
export type DefinedErrors<Definitions extends Record<string, ErrorDefinition>> = {
  readonly [Code in keyof Definitions & string]: DeclaredError<Code> & Factory<Definitions[Code]['message']>;
};

export type ErrorCatalogue = Readonly<Record<string, DeclaredError>>;

const messageOption = option('use text, or a function that returns it', (input) =>
  typeof input === 'string' || typeof input === 'function'
    ? (input as ErrorDefinition['message'])
    : undefined,
);

const definitionsSchema = z.record(
  z.string(),
  settingsWith({ status: errorStatus, message: messageOption }),
  'use an object with a key per code',
);

/** Declares codes once, each with its status and message, to be thrown by name: `throw Errors.ORDER_NOT_FOUND(7)`. */
export function defineErrors<const Definitions extends Record<string, ErrorDefinition>>(
  definitions: Definitions,
): DefinedErrors<Definitions> {
  const entries = Object.entries(parseOptions(definitionsSchema, definitions, 'defineErrors'));
  return Object.freeze(
    Object.fromEntries(entries.map(([code, definition]) => [code, declare(code, definition)])),
  ) as DefinedErrors<Definitions>;
}

function declare(code: string, { status, message }: ErrorDefinition): DeclaredError {
  if (Object.hasOwn(STANDARD_ERRORS, code)) {
    throw new ConfigurationError(
      `defineErrors: ${code} is one of the library's own codes; choose another, or change its text with errors.messages.`,
    );
  }

  function create(...args: unknown[]): AppException {
    const text = typeof message === 'string' ? message : message(args.shift() as never);
    const options = { ...(args[0] as ThrowOptions | undefined), status, publicMessage: text };
    const exception =
      status < 500 ? new BusinessException(code, text, options) : new SystemException(code, text, options);
    Error.captureStackTrace(exception, create);
    return exception;
  }
  return Object.assign(create, {
    code,
    status,
    message,
    is: (error: unknown) => read(error, 'code') === code,
  });
}

export const catalogueList = option('use a list of what defineErrors() returned', (input) =>
  Array.isArray(input) && input.every((each) => typeof each === 'object' && each !== null)
    ? ([...new Set(input)] as ErrorCatalogue[])
    : undefined,
);

export function refuseDuplicateCodes(catalogues: readonly ErrorCatalogue[]): void {
  const seen = new Set<string>();
  for (const code of catalogues.flatMap((catalogue) => Object.keys(catalogue))) {
    if (seen.has(code))
      throw new ConfigurationError(
        `errors.codes: ${code} is declared twice; rename one, or share one declaration.`,
      );
    seen.add(code);
  }
}
