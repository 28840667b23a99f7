import { randomUUID } from 'node:crypto';
import { Body, Controller, Get, Param, Post, Res } from '@nestjs/common';
import { classify, Idempotent, Priority, RateLimit } from 'nestjs-breakwater';
import { type PlanResult, ToolExecutor } from 'nestjs-breakwater/tools';
import { checkoutPlan, type CheckoutSteps, type ShopTools } from './checkout.plan.js';
import { OrderDto } from './order.dto.js';
import { WaitingOrders } from './waiting-orders.js';

type Checkout = PlanResult<ShopTools, CheckoutSteps>;

interface CheckoutRequest {
  readonly body?: { readonly card?: string };
}

/** The shop has no accounts, so a customer is known by their card. */
const cardOf = ({ body }: CheckoutRequest): string | undefined => body?.card;

function receiptOf({ steps }: Checkout): object {
  const { payment, receipt } = steps;
  return payment.result
    ? { status: 'paid', ...payment.result, receiptSent: receipt.status === 'succeeded' }
    : { status: 'not paid' };
}

@Controller('checkout')
export class CheckoutController {
  constructor(
    private readonly tools: ToolExecutor<ShopTools>,
    private readonly waiting: WaitingOrders,
  ) {}

  @Post()
  @Priority('critical')
  @RateLimit({ limit: 3, per: '5s', by: cardOf })
  @Idempotent({ scope: (request: CheckoutRequest) => cardOf(request) || 'no card' })
  async checkOut(
    @Body() { sku, quantity, card }: OrderDto,
    @Res({ passthrough: true }) response: { status(code: number): unknown },
  ): Promise<object> {
    const order = { orderId: randomUUID(), sku, quantity, card };
    const checkout = await this.tools.run(checkoutPlan(order));
    const { stock, payment } = checkout.steps;
    if (payment.status === 'succeeded') return receiptOf(checkout);

    // "failed", as opposed to "unknown", means that no money moved, so the whole order can wait in the queue.
    const isOutage = payment.status === 'failed' && classify(payment.error).kind === 'system';
    if (!isOutage) throw payment.error ?? stock.error;
    const ticket = await this.waiting.add(order);
    response.status(202);
    return { status: 'queued', ticket };
  }

  @Get(':ticket')
  async progress(@Param('ticket') ticket: string): Promise<object> {
    const { state, result, error } = await this.tools.status<Checkout>(ticket);
    return state === 'succeeded' && result ? receiptOf(result) : { status: state, error };
  }
}
