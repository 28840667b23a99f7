import { Body, Controller, Post } from '@nestjs/common';
import { DomainException, Priority, RateLimit } from 'nestjs-breakwater';
import { InventoryClient } from '../clients/inventory.client.js';
import { type Charge, PaymentsClient } from '../clients/payments.client.js';
import { OrderDto } from './order.dto.js';

@Controller('checkout')
export class CheckoutController {
  constructor(
    private readonly inventory: InventoryClient,
    private readonly payments: PaymentsClient,
  ) {}

  @Post()
  @Priority('critical')
  @RateLimit({ limit: 3, per: '5s', by: (request: { body?: { card?: string } }) => request.body?.card })
  async checkOut(@Body() { sku, quantity, card }: OrderDto): Promise<Charge> {
    const { available, priceCents } = await this.inventory.stock(sku);
    if (available < quantity)
      throw new DomainException('OUT_OF_STOCK', `Only ${available} left`, { details: { available } });
    return this.payments.charge(card, priceCents * quantity);
  }
}
