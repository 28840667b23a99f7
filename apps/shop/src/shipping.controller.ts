import { pbkdf2Sync } from 'node:crypto';
import { Controller, Get, Param } from '@nestjs/common';

const BUSY_MS = 5;

/** A route that only computes. It works for a set time, so that the same crowd overloads a fast machine too. */
@Controller('shipping')
export class ShippingController {
  @Get(':postcode')
  quote(@Param('postcode') postcode: string): { cents: number } {
    const doneAt = performance.now() + BUSY_MS;
    let digest: Buffer;
    do digest = pbkdf2Sync(postcode, 'routes', 200, 1, 'sha256');
    while (performance.now() < doneAt);
    return { cents: 300 + digest.readUint8() };
  }
}
