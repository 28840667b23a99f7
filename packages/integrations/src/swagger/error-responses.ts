import type { OpenAPIObject } from '@nestjs/swagger';
import { type ErrorOptions, IDEMPOTENCY_ERRORS } from '../../../module/src/index.js';
import { CODE_EXTENSION, type DocumentedError } from './api-errors.decorator.js';

type Operation = NonNullable<OpenAPIObject['paths'][string]['get']>;
type Schema = NonNullable<NonNullable<OpenAPIObject['components']>['schemas']>[string];

const METHODS = ['get', 'put', 'post', 'delete', 'options', 'head', 'patch', 'trace'] as const;

const object = (properties: Record<string, Schema>): Schema => ({
  type: 'object',
  properties,
  required: Object.keys(properties).filter((name) => name !== 'details'),
});

const TEXT: Schema = { type: 'string' };
const SHARED_FIELDS: Record<string, Schema> = {
  code: { type: 'string', description: 'The stable name of the failure.' },
  details: {
    description: 'Extra facts, where there are some. For VALIDATION_ERROR, a list of { field, message }.',
  },
  request_id: { type: 'string', description: 'Finds the failure in the log.' },
  timestamp: { type: 'string', format: 'date-time' },
};

const FORMATS = {
  envelope: {
    name: 'ErrorEnvelope',
    mediaType: 'application/json',
    schema: object({ error: object({ ...SHARED_FIELDS, message: TEXT }) }),
    narrow: (code: Schema) => object({ error: object({ code }) }),
  },
  problem: {
    name: 'ProblemDetails',
    mediaType: 'application/problem+json',
    schema: object({ type: TEXT, title: TEXT, status: { type: 'integer' }, detail: TEXT, ...SHARED_FIELDS }),
    narrow: (code: Schema) => object({ code }),
  },
  // An HttpException keeps its own body, so only the status is sure to be there.
  nest: {
    name: 'NestError',
    mediaType: 'application/json',
    schema: {
      type: 'object',
      properties: {
        statusCode: { type: 'integer' },
        message: { oneOf: [TEXT, { type: 'array', items: TEXT }] },
        error: TEXT,
        code: SHARED_FIELDS.code!,
        details: SHARED_FIELDS.details!,
        request_id: SHARED_FIELDS.request_id!,
      },
    } as Schema,
    narrow: (code: Schema) => object({ code }),
  },
};

interface Format {
  readonly name: string;
  readonly mediaType: string;
  readonly schema: Schema;
  readonly narrow?: (code: Schema) => Schema;
}

/** What `addErrorResponses` accepts. */
export interface ErrorResponsesOptions extends Pick<ErrorOptions, 'format'> {
  /** The schema of what a format function gives. Default: any value. */
  readonly schema?: Schema;
}

/**
 * Returns a copy of the document in which every operation has the envelope as its default response, and a
 * response per status for the codes in its `@ApiErrors`. Pass the `format` that the app answers in.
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
  const errors = [...takeErrors(operation), ...describeKey(operation)];
  for (const status of new Set(errors.map((error) => error.status))) {
    const alike = errors.filter((error) => error.status === status);
    const description = alike
      .map(({ code, message }) => `- \`${code}\`${message ? `: ${message}` : ''}`)
      .join('\n');
    const narrowed = narrow?.({ type: 'string', enum: alike.map(({ code }) => code) });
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

/** Adds the header of a route that has `@Idempotent`, and gives the errors that come with it. */
function describeKey(operation: Operation): DocumentedError[] {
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
