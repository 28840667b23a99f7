import { Injectable } from '@nestjs/common';
import { CircuitBreaker } from 'nestjs-breakwater';
import { createFetch, type GuardedFetch } from 'nestjs-breakwater/http';
import { Tool } from 'nestjs-breakwater/tools';
import { Dependencies } from '../demo/dependencies.js';

@Injectable()
export class MailClient {
  private readonly fetch: GuardedFetch;

  constructor({ mail }: Dependencies) {
    this.fetch = createFetch({ baseUrl: mail.url });
  }

  @Tool('send_receipt', { timeout: '1s' })
  @CircuitBreaker({ name: 'mail', window: 20, openFor: '10s' })
  async sendReceipt(receipt: { orderId: string; chargeId: string }): Promise<void> {
    await (await this.fetch('/receipts', { method: 'POST', body: JSON.stringify(receipt) })).text();
  }
}
