import { ConfigurationError, ValidationException } from '../../../errors/src/index.js';
import { firstViolations, type SchemaIssue, violationsOf } from '../../../nest/src/internal.js';
import { option } from '../../../options/src/internal.js';
import { read, readText } from '../../../platform/src/internal.js';

/** The part of the Standard Schema interface that tools use. Zod, Valibot and ArkType all have it. */
export interface InputSchema<Output = unknown> {
  readonly '~standard': {
    validate(value: unknown): SchemaResult | Promise<SchemaResult>;
    readonly types?: { readonly output: Output } | undefined;
  };
}

type SchemaResult =
  { readonly value: unknown; readonly issues?: undefined } | { readonly issues: readonly StandardIssue[] };

interface StandardIssue {
  readonly message: string;
  readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined;
}

/** A JSON Schema of an object, which is what a model's tool must take. */
export interface ObjectSchema {
  readonly type: 'object';
  readonly [keyword: string]: unknown;
}

export const inputOption = option('use a Standard Schema, such as z.object({ … })', (input) =>
  typeof read(input, '~standard', 'validate') === 'function' ? (input as InputSchema) : undefined,
);

/** The input as the schema gives it back, with its defaults. A fault is a `ValidationException`. */
export async function checkInput(schema: InputSchema, input: unknown): Promise<unknown> {
  const result = await schema['~standard'].validate(input);
  if (!result.issues) return result.value;
  const details = firstViolations(violationsOf(result.issues as readonly SchemaIssue[]));
  throw new ValidationException(undefined, undefined, { details });
}

export function jsonSchemaOf(schema: InputSchema | undefined, place: string): ObjectSchema {
  if (!schema) return { type: 'object', properties: {} };
  const converter = read(schema, '~standard', 'jsonSchema') as { input(options: object): object } | undefined;
  if (!converter) {
    throw new ConfigurationError(
      `${place}: its input gives no JSON Schema; use Zod 4.2 or later or ArkType, or wrap a Valibot schema in toStandardJsonSchema().`,
    );
  }
  let converted: Record<string, unknown>;
  try {
    converted = { ...converter.input({ target: 'draft-2020-12' }) };
  } catch (error) {
    throw new ConfigurationError(`${place}: its input has no JSON Schema: ${readText(error, 'message')}.`);
  }
  const { $schema: _dialect, ...described } = converted;
  if (['anyOf', 'oneOf', 'allOf', 'enum', 'not'].some((keyword) => keyword in described)) {
    throw new ConfigurationError(
      `${place}: a model's provider refuses a union or intersection as the whole input; put it in a field of an object.`,
    );
  }
  if ((described.type ?? 'object') === 'object') return { ...described, type: 'object' };
  throw new ConfigurationError(`${place}: a model can only pass an object; wrap its input in one.`);
}
