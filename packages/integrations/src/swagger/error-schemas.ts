// The OpenAPI schema of each error format.
import type { OpenAPIObject } from '@nestjs/swagger';

export type Schema = NonNullable<NonNullable<OpenAPIObject['components']>['schemas']>[string];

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

export const FORMATS: Record<'envelope' | 'problem' | 'nest', Format> = {
  envelope: {
    name: 'ErrorEnvelope',
    mediaType: 'application/json',
    schema: object({ error: object({ ...SHARED_FIELDS, message: TEXT }) }),
    narrow: (code) => object({ error: object({ code }) }),
  },
  problem: {
    name: 'ProblemDetails',
    mediaType: 'application/problem+json',
    schema: object({ type: TEXT, title: TEXT, status: { type: 'integer' }, detail: TEXT, ...SHARED_FIELDS }),
    narrow: (code) => object({ code }),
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
    },
    narrow: (code) => object({ code }),
  },
};

export interface Format {
  readonly name: string;
  readonly mediaType: string;
  readonly schema: Schema;
  readonly narrow?: (code: Schema) => Schema;
}
