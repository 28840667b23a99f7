import { isObject, read, readInteger, readText } from '../../../platform/src/internal.js';
import type { FullVerdict } from '../verdict/verdict.js';
import { BROKEN } from '../verdict/verdicts.js';

/** The invalid data may be the client's input or a dependency's response, so this is not a business error. Nor is it an outage. */
const INVALID_DATA: FullVerdict = { ...BROKEN, countsAgainstBreaker: false };

const isList = (value: unknown): boolean => (readInteger(value, 'length') ?? 0) > 0;

const SHAPES: readonly ((error: object) => boolean)[] = [
  // zod, Valibot, and whatever reports a Standard Schema's issues
  (error) => readText(error, 'issues', 0, 'message') !== undefined,
  // Joi, Ajv, ArkType
  (error) =>
    read(error, 'isJoi') === true || read(error, 'ajv') === true || isObject(read(error, 'arkErrors')),
  // Yup
  (error) =>
    readText(error, 'name') === 'ValidationError' &&
    isList(read(error, 'errors')) &&
    isObject(read(error, 'inner')),
  // Superstruct
  (error) => readText(error, 'name') === 'StructError',
  // class-validator rejects with a list.
  (error) => readText(error, 0, 'property') !== undefined && isObject(read(error, 0, 'children')),
];

export function recogniseValidation(error: object): FullVerdict | undefined {
  return SHAPES.some((matches) => matches(error)) ? INVALID_DATA : undefined;
}
