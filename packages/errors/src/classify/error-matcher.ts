import { inspect } from 'node:util';
import { callMethod, read } from '../../../platform/src/internal.js';
import { ProgrammingException } from '../exceptions/programming.exception.js';
import { type FullVerdict, toVerdict, type Verdict } from '../verdict/verdict.js';

/** A class of errors. */
export type ErrorClass = abstract new (...args: never[]) => unknown;

/** Returns whether a failure matches, or `undefined` to leave it to the default. It must be synchronous. */
export type ErrorPredicate = (error: unknown, verdict: Verdict) => boolean | undefined;

/** Picks failures by class or with a predicate. */
export type ErrorMatcher = ErrorClass | readonly ErrorClass[] | ErrorPredicate;

/** A matcher as a function. It returns `undefined` to leave the decision to the default. */
export type Match = (error: unknown, verdict: FullVerdict) => boolean | undefined;

export function isClass(value: unknown): value is ErrorClass {
  if (typeof value !== 'function') return false;
  // The prototype of a class, built in or not, is read-only; a plain function's is not.
  const isDeclared = Object.getOwnPropertyDescriptor(value, 'prototype')?.writable === false;
  return isDeclared || read(value, 'prototype') instanceof Error;
}

/** `label` names the option and its place, for the error that a faulty predicate causes. */
export function toMatch(matcher: ErrorMatcher | undefined, label: string): Match {
  if (matcher === undefined) return () => undefined;
  if (isClass(matcher)) return toMatch([matcher], label);
  if (typeof matcher !== 'function')
    return (error) => matcher.some((type) => error instanceof type) || undefined;

  return (error, verdict) => {
    let answer: unknown;
    try {
      answer = matcher(error, toVerdict(verdict));
    } catch (fault) {
      const thrown = fault instanceof Error ? String(fault) : inspect(fault);
      throw new ProgrammingException(`${label} threw ${thrown}; it must return true or false.`, {
        cause: error,
      });
    }
    if (typeof read(answer, 'then') !== 'function') return answer === undefined ? undefined : Boolean(answer);

    callMethod(answer, 'then', undefined, () => undefined);
    const message = `${label} returned a promise; it must be synchronous and return true or false.`;
    throw new ProgrammingException(message, { cause: error });
  };
}
