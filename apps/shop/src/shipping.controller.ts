import { pbkdf2Sync } from 'node:crypto';
import { Controller, Get, Param } from '@nestjs/common';

/** A route that only computes, for a few milliseconds, so that the shop can be overloaded. */
@Controller('shipping')
export class ShippingController {
  @Get(':postcode')
  quote(@Param('postcode') postcode: string): { cents: number } {
    return { cents: 300 + pbkdf2Sync(postcode, 'routes', 20_000, 1, 'sha256').readUint8() };
  }
}
