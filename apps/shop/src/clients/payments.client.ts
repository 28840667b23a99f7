import { Injectable } from '@nestjs/common';
import { Bulkhead, DomainException, Resilient, UpstreamException } from 'nestjs-breakwater';
import { createFetch, type GuardedFetch } from 'nestjs-breakwater/http';
import { Tool } from 'nestjs-breakwater/tools';
import { Dependencies } from '../demo/dependencies.js';

export interface Charge {
  readonly chargeId: string;
}

/** Its settings are in `resilience.config.ts`, under `policies.payments`. */
@Injectable()
export class PaymentsClient {
  private readonly fetch: GuardedFetch;

  constructor({ payments }: Dependencies) {
    this.fetch = createFetch({ baseUrl: payments.url, forwardRequestId: true });
  }

  // Not idempotent, so it is retried only when the charge certainly did not happen.
  @Tool('charge')
  @Resilient('payments')
  @Bulkhead({ name: 'critical' })
  async charge({ card, amountCents }: { card: string; amountCents: number }): Promise<Charge> {
    try {
      const response = await this.fetch('/charges', {
        method: 'POST',
        body: JSON.stringify({ card, amountCents }),
      });
      return (await response.json()) as Charge;
    } catch (cause) {
      if (!(cause instanceof UpstreamException) || cause.upstreamStatus !== 402) throw cause;
      throw new DomainException('CARD_DECLINED', 'The card was declined', { status: 402, cause });
    }
  }
}
