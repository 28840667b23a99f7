import type { OpenAPIObject } from '@nestjs/swagger';
import { type ErrorOptions, IDEMPOTENCY_ERRORS } from '../../../module/src/index.js';
import { CODE_EXTENSION, type DocumentedError } from './api-errors.decorator.js';
import { type Format, FORMATS, type Schema } from './error-schemas.js';

type Operation = NonNullable<OpenAPIObject['paths'][string]['get']>;

const METHODS = ['get', 'put', 'post', 'delete', 'options', 'head', 'patch', 'trace'] as const;

/** What `addErrorResponses` accepts. */
export interface ErrorResponsesOptions extends Pick<ErrorOptions, 'format'> {
  /** The schema of what a format function returns. Default: any value. */
  readonly schema?: Schema;
}

/**
 * Returns a copy of the document in which every operation has the envelope as its default response, and a
 * response per status for the codes in its `@ApiErrors`. Pass the `format` that the app responds in.
 */
export function addErrorResponses(
  document: OpenAPIObject,
  { format = 'envelope', schema = {} }: ErrorResponsesOptions = {},
): OpenAPIObject {
  const chosen: Format =
    typeof format === 'string' ? FORMATS[format] : { name: 'Error', mediaType: 'application/json', schema };
  const result = JSON.parse(JSON.stringify(document)) as OpenAPIObject;
  result.components = {
    ...result.components,
    schemas: { ...result.components?.schemas, [chosen.name]: chosen.schema },
  };
  for (const path of Object.values(result.paths)) {
    for (const method of METHODS) if (path[method]) describeErrors(path[method], chosen);
  }
  return result;
}

function describeErrors(operation: Operation, { name, mediaType, narrow }: Format): void {
  const envelope = { $ref: `#/components/schemas/${name}` };
  const errors = [...takeErrors(operation), ...describeIdempotencyKey(operation)];
  for (const status of new Set(errors.map((error) => error.status))) {
    const sameStatus = errors.filter((error) => error.status === status);
    const description = sameStatus
      .map(({ code, message }) => `- \`${code}\`${message ? `: ${message}` : ''}`)
      .join('\n');
    const narrowed = narrow?.({ type: 'string', enum: sameStatus.map(({ code }) => code) });
    const schema = narrowed ? { allOf: [envelope, narrowed] } : envelope;
    // What the app wrote with @ApiResponse wins.
    operation.responses[status] = {
      description,
      content: { [mediaType]: { schema } },
      ...operation.responses[status],
    };
  }
  operation.responses.default ??= {
    description: 'Any other failure',
    content: { [mediaType]: { schema: envelope } },
  };
}

/** Adds the header of a route that has `@Idempotent`, and returns the errors that come with it. */
function describeIdempotencyKey(operation: Operation): DocumentedError[] {
  const mark = Reflect.get(operation, 'x-idempotent') as { readonly required: boolean } | undefined;
  if (!mark) return [];
  Reflect.deleteProperty(operation, 'x-idempotent');
  const parameters = (operation.parameters ??= []);
  if (!parameters.some((each) => 'name' in each && /^idempotency-key$/i.test(each.name)))
    parameters.push({
      name: 'Idempotency-Key',
      in: 'header',
      required: mark.required,
      description:
        'Unique to this piece of work. A repeat is given the first answer, with `Idempotent-Replayed: true`.',
      schema: { type: 'string', minLength: 1, maxLength: 255 },
    });
  return Object.entries(IDEMPOTENCY_ERRORS).map(([code, error]) => ({ code, ...error }));
}

function takeErrors(operation: Operation): DocumentedError[] {
  const extensions = Object.entries(operation).filter(([key]) => key.startsWith(CODE_EXTENSION));
  for (const [key] of extensions) Reflect.deleteProperty(operation, key);
  return extensions.map(([, error]) => error as DocumentedError);
}
