import { Injectable } from '@nestjs/common';
import { Bulkhead, CircuitBreaker, DomainException, Fallback, Retry, Timeout } from 'nestjs-breakwater';
import { createFetch, type GuardedFetch } from 'nestjs-breakwater/http';
import { Tool } from 'nestjs-breakwater/tools';
import { Dependencies } from '../demo/dependencies.js';

export interface Stock {
  readonly available: number;
  readonly priceCents: number;
}

export interface Reservation {
  readonly orderId: string;
  readonly sku: string;
  readonly quantity: number;
}

/** Its settings are on the methods. */
@Injectable()
export class InventoryClient {
  private readonly fetch: GuardedFetch;

  constructor({ inventory }: Dependencies) {
    this.fetch = createFetch({ baseUrl: inventory.url, forwardRequestId: true });
  }

  @Fallback({ stale: { key: (sku: string) => sku, maxAge: '1m' } })
  @Retry({ idempotent: true })
  @CircuitBreaker({ name: 'inventory' })
  @Bulkhead({ name: 'normal' })
  @Timeout('1s')
  async stock(sku: string): Promise<Stock> {
    const response = await this.fetch(`/stock/${encodeURIComponent(sku)}`);
    return (await response.json()) as Stock;
  }

  // A PUT and a DELETE under the order's id, so both are safe to repeat.
  @Tool('reserve', { idempotent: true, timeout: '1s', retry: {} })
  @CircuitBreaker({ name: 'inventory' })
  @Bulkhead({ name: 'critical' })
  async reserve({ orderId, sku, quantity }: Reservation): Promise<{ totalCents: number }> {
    const response = await this.fetch(`/reservations/${orderId}`, {
      method: 'PUT',
      body: JSON.stringify({ sku, quantity }),
    });
    const { available, priceCents } = (await response.json()) as Stock;
    if (available < quantity)
      throw new DomainException('OUT_OF_STOCK', `Only ${available} left`, { details: { available } });
    return { totalCents: priceCents * quantity };
  }

  @Tool('release', { idempotent: true, timeout: '1s', retry: {} })
  @CircuitBreaker({ name: 'inventory' })
  async release({ input }: { input: Reservation }): Promise<void> {
    await (await this.fetch(`/reservations/${input.orderId}`, { method: 'DELETE' })).text();
  }
}
