import { expect, it } from '@jest/globals';
import { Controller, Get } from '@nestjs/common';
import { ApiResponse, DocumentBuilder, SwaggerModule } from '@nestjs/swagger';
import { defineErrors } from 'nestjs-breakwater';
import { z } from 'zod';
import { addErrorResponses, ApiErrors } from 'nestjs-breakwater/swagger';
import { startApp } from '../../../../libs/test-kit/src/nest-app.js';

const Errors = defineErrors({
  ORDER_NOT_FOUND: { status: 404, message: (id) => `Order ${id} does not exist` },
  SHOP_NOT_FOUND: { status: 404, message: 'No such shop' },
});

@Controller()
@ApiErrors(Errors.SHOP_NOT_FOUND)
class Routes {
  @Get('order')
  @ApiErrors(Errors.ORDER_NOT_FOUND, 'CIRCUIT_OPEN')
  @ApiResponse({ status: 503, description: 'Mine' })
  order() {
    throw Errors.ORDER_NOT_FOUND(7);
  }
  @Get('plain') plain() {}
}

it.each([
  ['envelope', 'application/json', 'ErrorEnvelope'],
  ['problem', 'application/problem+json', 'ProblemDetails'],
  ['nest', 'application/json', 'NestError'],
])("documents each route's codes with a schema that the real %s matches", async (format, mediaType, name) => {
  const { app, get } = await startApp('express', {
    controllers: [Routes],
    resilience: { errors: { format } },
  });
  const document = addErrorResponses(SwaggerModule.createDocument(app, new DocumentBuilder().build()), {
    format,
  });
  const { responses } = document.paths['/order'].get;
  const [reference, narrowed] = responses[404].content[mediaType].schema.allOf;

  expect(Object.keys(responses)).toEqual(['404', '503', 'default']);
  expect(responses[404].description.split('\n').toSorted()).toEqual([
    '- `ORDER_NOT_FOUND`',
    '- `SHOP_NOT_FOUND`: No such shop',
  ]);
  expect([responses[503].description, reference.$ref]).toEqual(['Mine', `#/components/schemas/${name}`]);
  expect(JSON.stringify(document.paths['/plain'])).not.toMatch(/ORDER_NOT_FOUND|x-error-code/);

  const matches = (body) =>
    [document.components.schemas[name], narrowed].map(
      (schema) => z.fromJSONSchema(schema).safeParse(body).success,
    );
  expect(matches((await get('/order')).body)).toEqual([true, true]);
  expect(matches((await get('/nowhere')).body)).toEqual([true, false]);
});

it('describes what a format function gives with the schema that it is told', async () => {
  const { app } = await startApp('express', { controllers: [Routes] });
  const schema = { type: 'object', properties: { reason: { type: 'string' } } };
  const document = addErrorResponses(SwaggerModule.createDocument(app, new DocumentBuilder().build()), {
    format: ({ code }) => ({ reason: code }),
    schema,
  });
  expect(document.components.schemas).toEqual({ Error: schema });
  expect(document.paths['/order'].get.responses[404].content).toEqual({
    'application/json': { schema: { $ref: '#/components/schemas/Error' } },
  });
});

it('refuses a code that is not declared', () => {
  expect(() => ApiErrors('NO_SUCH_CODE')).toThrow('pass its entry from defineErrors()');
});
