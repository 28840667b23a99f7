import type { Plan } from 'nestjs-breakwater/tools';
import type { InventoryClient, Reservation } from '../clients/inventory.client.js';
import type { MailClient } from '../clients/mail.client.js';
import type { PaymentsClient } from '../clients/payments.client.js';

export interface ShopTools {
  reserve: InventoryClient['reserve'];
  release: InventoryClient['release'];
  charge: PaymentsClient['charge'];
  send_receipt: MailClient['sendReceipt'];
}

export type CheckoutSteps = { stock: 'reserve'; payment: 'charge'; receipt: 'send_receipt' };

/** A failed charge releases the stock. The receipt is optional. */
export function checkoutPlan({
  card,
  ...reservation
}: Reservation & { card: string }): Plan<ShopTools, CheckoutSteps> {
  return {
    steps: {
      stock: { tool: 'reserve', input: reservation, compensate: 'release' },
      payment: {
        tool: 'charge',
        needs: ['stock'],
        input: ({ stock }) => ({ card, amountCents: stock.totalCents }),
      },
      receipt: {
        tool: 'send_receipt',
        needs: ['payment'],
        optional: true,
        input: ({ payment }) => ({ orderId: reservation.orderId, chargeId: payment.chargeId }),
      },
    },
  };
}
