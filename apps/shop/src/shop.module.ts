import { Module } from '@nestjs/common';
import { ResilienceModule } from 'nestjs-breakwater';
import { CheckoutController } from './checkout/checkout.controller.js';
import { InventoryClient } from './clients/inventory.client.js';
import { PaymentsClient } from './clients/payments.client.js';
import { RecommendationsClient } from './clients/recommendations.client.js';
import { DemoController } from './demo/demo.controller.js';
import { Dependencies } from './demo/dependencies.js';
import { ProductsController } from './products.controller.js';

@Module({
  imports: [
    ResilienceModule.forRoot({
      validation: true,
      policies: { payments: { timeout: '1s', retry: {}, circuitBreaker: {}, bulkhead: {} } },
    }),
  ],
  controllers: [CheckoutController, ProductsController, DemoController],
  providers: [
    { provide: Dependencies, useFactory: () => Dependencies.start() },
    InventoryClient,
    PaymentsClient,
    RecommendationsClient,
  ],
})
export class ShopModule {}
