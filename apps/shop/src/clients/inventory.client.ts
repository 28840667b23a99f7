import { Injectable } from '@nestjs/common';
import { Bulkhead, CircuitBreaker, Retry, Timeout } from 'nestjs-breakwater';
import { createFetch, type GuardedFetch } from 'nestjs-breakwater/http';
import { Dependencies } from '../demo/dependencies.js';

export interface Stock {
  readonly available: number;
  readonly priceCents: number;
}

/** Its settings are on the method. */
@Injectable()
export class InventoryClient {
  private readonly fetch: GuardedFetch;

  constructor({ inventory }: Dependencies) {
    this.fetch = createFetch({ baseUrl: inventory.url, forwardRequestId: true });
  }

  @Retry({ idempotent: true })
  @CircuitBreaker({ name: 'inventory' })
  @Bulkhead({ name: 'normal' })
  @Timeout('1s')
  async stock(sku: string): Promise<Stock> {
    const response = await this.fetch(`/stock/${encodeURIComponent(sku)}`);
    return (await response.json()) as Stock;
  }
}
