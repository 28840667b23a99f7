import { Injectable } from '@nestjs/common';
import { CircuitBreaker, currentCall, Fallback, Timeout, UpstreamException } from 'nestjs-breakwater';
import { Dependencies } from '../demo/dependencies.js';

/** Nice to have, so it fails fast and has a fallback. */
@Injectable()
export class RecommendationsClient {
  constructor(private readonly dependencies: Dependencies) {}

  @Fallback('bestsellers')
  @CircuitBreaker({ name: 'recommendations', consecutiveFailures: 5, openFor: '2s' })
  @Timeout('500ms')
  async forProduct(sku: string): Promise<string[]> {
    const url = `${this.dependencies.recommendations.url}/similar/${encodeURIComponent(sku)}`;
    const response = await fetch(url, { signal: currentCall().signal });
    if (!response.ok) throw UpstreamException.fromResponse(response);
    return (await response.json()) as string[];
  }

  bestsellers(): string[] {
    return ['bestselling mug'];
  }
}
