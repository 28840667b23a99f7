import { Injectable } from '@nestjs/common';
import { CircuitBreaker, Fallback, Timeout } from 'nestjs-breakwater';
import { createFetch, type GuardedFetch } from 'nestjs-breakwater/http';
import { Dependencies } from '../demo/dependencies.js';

/** Nice to have, so it fails fast and has a fallback. */
@Injectable()
export class RecommendationsClient {
  private readonly fetch: GuardedFetch;

  constructor({ recommendations }: Dependencies) {
    this.fetch = createFetch({ baseUrl: recommendations.url });
  }

  @Fallback('bestsellers')
  @CircuitBreaker({ name: 'recommendations', consecutiveFailures: 5, openFor: '2s' })
  @Timeout('500ms')
  async forProduct(sku: string): Promise<string[]> {
    const response = await this.fetch(`/similar/${encodeURIComponent(sku)}`);
    return (await response.json()) as string[];
  }

  bestsellers(): string[] {
    return ['bestselling mug'];
  }
}
