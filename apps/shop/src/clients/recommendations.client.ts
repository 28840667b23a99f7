import { Injectable } from '@nestjs/common';
import { Bulkhead, CircuitBreaker, Fallback, Timeout } from 'nestjs-breakwater';
import { createFetch, type GuardedFetch } from 'nestjs-breakwater/http';
import { Dependencies } from '../demo/dependencies.js';

/** Nice to have, so it fails fast, in the smallest pool, and always has an answer. */
@Injectable()
export class RecommendationsClient {
  private readonly fetch: GuardedFetch;

  constructor({ recommendations }: Dependencies) {
    this.fetch = createFetch({ baseUrl: recommendations.url });
  }

  @Fallback({ stale: { key: (sku: string) => sku, maxAge: '1h' } })
  @Fallback('bestsellers')
  @CircuitBreaker({ name: 'recommendations', consecutiveFailures: 5, openFor: '2s' })
  @Bulkhead({ name: 'background' })
  @Timeout('1s')
  async forProduct(sku: string): Promise<string[]> {
    const response = await this.fetch(`/similar/${encodeURIComponent(sku)}`);
    return (await response.json()) as string[];
  }

  bestsellers(): string[] {
    return ['bestselling mug'];
  }
}
