// The grouped format and the Standard Schema pipe came with Nest 12.
import { describe, expect, it } from '@jest/globals';
import { Body, Controller, Post, StandardSchemaValidationPipe, ValidationPipe } from '@nestjs/common';
import { Type } from 'class-transformer';
import { IsString, ValidateNested } from 'class-validator';
import { z } from 'zod';
import { ADAPTERS, startApp } from '../../../../libs/test-kit/src/nest-app.js';
import { validationExceptionFactory } from '../../../module/src/index.js';

class Item {
  @IsString() sku;
}

class Order {
  @ValidateNested({ each: true }) @Type(() => Item) items;
}

@Controller()
class Routes {
  @Post() place(
    @Body({ schema: z.object({ items: z.array(z.object({ sku: z.string() })) }) }) _order: Order,
  ) {}
}

describe.each(ADAPTERS)('on %s', (adapter) => {
  it.each([
    ['the grouped format', new ValidationPipe({ errorFormat: 'grouped' })],
    ['a stock Standard Schema pipe', new StandardSchemaValidationPipe()],
    [
      'a Standard Schema pipe with our factory',
      new StandardSchemaValidationPipe({ exceptionFactory: validationExceptionFactory }),
    ],
  ])('%s gives the field path', async (_, pipe) => {
    const { post } = await startApp(adapter, {
      controllers: [Routes],
      setUp: (app) => app.useGlobalPipes(pipe),
    });
    const { status, body } = await post('/', { items: [{ sku: 'a' }, { sku: 987_654 }] });
    expect([status, body.error.code]).toEqual([400, 'VALIDATION_ERROR']);
    expect(body.error.details).toEqual([
      { field: 'items.1.sku', message: expect.not.stringContaining('987654') },
    ]);
  });
});
