import type { ValidationError } from '@nestjs/common';
import { isObject, read, readText } from '../../../platform/src/internal.js';

/** One thing that is wrong with the input. */
export interface Violation {
  /** The full path, such as `items.1.sku`, where it is known. */
  readonly field?: string;
  readonly message: string;
}

/** The input decides how many there are. */
const MAX_VIOLATIONS = 100;

/** What a Standard Schema (zod, Valibot, ArkType) reports. */
export interface SchemaIssue {
  readonly message: string;
  readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[];
}

/** Valibot's and ArkType's ways of repeating the value. zod's "received number" names only a type. */
const ECHOED_VALUE =
  /(,? but received |: Received | \(was )(?!(undefined|null|missing|Object|Array)\)?$).*$/s;
/** How Nest's Standard Schema pipe writes an issue. */
const PATH_AND_MESSAGE = /^([^\s:]+): (.*)$/s;

const withoutValue = (message: string): string => message.replace(ECHOED_VALUE, '');

function violationInText(text: string): Violation {
  const [, field, message = text] = PATH_AND_MESSAGE.exec(text) ?? [];
  return { field, message: withoutValue(message) };
}

export function* violationsOf(
  errors: readonly (ValidationError | SchemaIssue)[],
  parent?: string,
): Generator<Violation> {
  for (const error of errors) {
    if ('message' in error) {
      const field = error.path?.map((step) => String(typeof step === 'object' ? step.key : step)).join('.');
      yield { field: field || undefined, message: withoutValue(error.message) };
      continue;
    }
    const { property, constraints = {}, children = [] } = error;
    const field = [parent, property].filter((part) => part !== undefined).join('.') || undefined;
    for (const message of Object.values(constraints)) yield { field, message };
    yield* violationsOf(children, field);
  }
}

export function firstViolations(violations: Iterable<Violation>): Violation[] {
  const first: Violation[] = [];
  for (const violation of violations) if (first.push(violation) === MAX_VIOLATIONS) break;
  return first;
}

const isTextList = (value: unknown): value is string[] =>
  Array.isArray(value) && value.length > 0 && value.every((each) => typeof each === 'string');

/** nestjs-i18n writes a message as its key, a bar, and JSON that holds the rejected value. */
const I18N_ARGUMENTS = /\|\{.*$/s;

/** Reads the list that another library's pipe keeps: a schema's issues, or class-validator's errors. */
export function violationsInList(errors: unknown): Violation[] | undefined {
  const isFault = (each: unknown): boolean =>
    (readText(each, 'message') !== undefined && Array.isArray(read(each, 'path'))) ||
    (readText(each, 'property') !== undefined &&
      isObject(read(each, 'constraints') ?? read(each, 'children')));
  if (!Array.isArray(errors) || errors.length === 0 || !errors.every(isFault)) return undefined;
  return firstViolations(violationsOf(errors as SchemaIssue[])).map(({ field, message }) => ({
    field,
    message: message.replace(I18N_ARGUMENTS, ''),
  }));
}

/** Reads the `message` of a stock pipe's exception, or gives `undefined` if it is not one. */
export function violationsInBody(message: unknown): Violation[] | undefined {
  if (typeof message === 'string')
    return message.startsWith('Validation failed (') ? [{ message }] : undefined;
  if (isTextList(message)) return firstViolations(message.map(violationInText));

  const groups = isObject(message) ? Object.entries(message) : [];
  if (groups.length === 0 || !groups.every((group): group is [string, string[]] => isTextList(group[1])))
    return undefined;
  return firstViolations(groups.flatMap(([field, texts]) => texts.map((text) => ({ field, message: text }))));
}
