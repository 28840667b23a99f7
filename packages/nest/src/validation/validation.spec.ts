import { describe, expect, it } from '@jest/globals';
import { Body, Controller, Get, Param, ParseIntPipe, Post, ValidationPipe } from '@nestjs/common';
import { Type } from 'class-transformer';
import { IsEmail, IsString, ValidateNested } from 'class-validator';
import { ADAPTERS, startApp } from '../../../../libs/test-kit/src/nest-app.js';
import { validationExceptionFactory } from '../../../module/src/index.js';

class Item {
  @IsString() sku;
}

class Order {
  @IsEmail() email;
  @ValidateNested({ each: true }) @Type(() => Item) items;
}

@Controller()
class Routes {
  @Post() place(@Body() order: Order) {
    return order;
  }
  @Get(':id') find(@Param('id', ParseIntPipe) id) {
    return id;
  }
}

const BAD_ORDER = { email: 'rejected-value', items: [{ sku: 'a' }, { sku: 7 }] };
const WITH_PATHS = [
  { field: 'email', message: 'email must be an email' },
  { field: 'items.1.sku', message: 'sku must be a string' },
];
const withPipe = (pipe) => ({ setUp: (app) => app.useGlobalPipes(pipe) });

describe.each(ADAPTERS)('on %s', (adapter) => {
  it.each([
    ['validation: true', { resilience: { validation: true } }, 400, WITH_PATHS],
    ['its own status', { resilience: { validation: { errorHttpStatusCode: 422 } } }, 422, WITH_PATHS],
    ['messages switched off', { resilience: { validation: { disableErrorMessages: true } } }, 400, undefined],
    [
      'validationExceptionFactory',
      withPipe(new ValidationPipe({ exceptionFactory: validationExceptionFactory })),
      400,
      WITH_PATHS,
    ],
    [
      'a stock pipe',
      withPipe(new ValidationPipe()),
      400,
      [{ message: 'email must be an email' }, { message: 'items.1.sku must be a string' }],
    ],
  ])('reports a failed validation with %s', async (_, options, status, details) => {
    const answer = await (
      await startApp(adapter, { controllers: [Routes], ...options })
    ).post('/', BAD_ORDER);
    expect(answer).toMatchObject({
      status,
      body: { error: { code: 'VALIDATION_ERROR', message: 'Validation failed' } },
    });
    expect(answer.body.error.details).toEqual(details);
    expect(answer.text).not.toContain('rejected-value');
  });

  it('reports a parsing pipe, passes valid input, and lists at most 100 faults', async () => {
    const { get, post } = await startApp(adapter, {
      controllers: [Routes],
      resilience: { validation: true },
    });
    expect((await get('/seven')).body.error.code).toBe('VALIDATION_ERROR');
    expect((await post('/', { email: 'a@example.com', items: [] })).status).toBe(201);
    expect((await post('/', { items: Array(500).fill({}) })).body.error.details).toHaveLength(100);
  });
});

it.each([
  ['Invalid type: Expected number but received "rejected"', 'Invalid type: Expected number'],
  ['Invalid email: Received "rejected"', 'Invalid email'],
  ['must be an email address (was "rejected")', 'must be an email address'],
  ['Invalid input: expected string, received number', 'Invalid input: expected string, received number'],
])('takes the value out of the issue %j', (message, expected) => {
  expect(validationExceptionFactory([{ message, path: [{ key: 'a' }, 0] }]).details).toEqual([
    { field: 'a.0', message: expected },
  ]);
});
