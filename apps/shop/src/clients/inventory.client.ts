import { Injectable } from '@nestjs/common';
import { Bulkhead, CircuitBreaker, currentCall, Retry, Timeout, UpstreamException } from 'nestjs-breakwater';
import { Dependencies } from '../demo/dependencies.js';

export interface Stock {
  readonly available: number;
  readonly priceCents: number;
}

/** Its settings are on the method. */
@Injectable()
export class InventoryClient {
  constructor(private readonly dependencies: Dependencies) {}

  @Retry({ idempotent: true })
  @CircuitBreaker({ name: 'inventory' })
  @Bulkhead({ maxConcurrent: 30 })
  @Timeout('1s')
  async stock(sku: string): Promise<Stock> {
    const url = `${this.dependencies.inventory.url}/stock/${encodeURIComponent(sku)}`;
    const response = await fetch(url, { signal: currentCall().signal });
    if (!response.ok) throw UpstreamException.fromResponse(response);
    return (await response.json()) as Stock;
  }
}
