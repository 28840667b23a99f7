import { Injectable } from '@nestjs/common';
import { currentCall, DomainException, Resilient, UpstreamException } from 'nestjs-breakwater';
import { Dependencies } from '../demo/dependencies.js';

export interface Charge {
  readonly chargeId: string;
}

/** Its settings are in the module, under `policies.payments`. */
@Injectable()
export class PaymentsClient {
  constructor(private readonly dependencies: Dependencies) {}

  // Not idempotent, so it is retried only when the charge certainly did not happen.
  @Resilient('payments')
  async charge(card: string, amountCents: number): Promise<Charge> {
    const response = await fetch(`${this.dependencies.payments.url}/charges`, {
      method: 'POST',
      body: JSON.stringify({ card, amountCents }),
      signal: currentCall().signal,
    });
    if (response.ok) return (await response.json()) as Charge;

    const cause = UpstreamException.fromResponse(response);
    throw response.status === 402
      ? new DomainException('CARD_DECLINED', 'The card was declined', { status: 402, cause })
      : cause;
  }
}
