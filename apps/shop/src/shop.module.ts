import { Module } from '@nestjs/common';
import { ResilienceModule } from 'nestjs-breakwater';
import { ToolsModule } from 'nestjs-breakwater/tools';
import { CheckoutController } from './checkout/checkout.controller.js';
import { checkoutPlan } from './checkout/checkout.plan.js';
import { InventoryClient } from './clients/inventory.client.js';
import { MailClient } from './clients/mail.client.js';
import { PaymentsClient } from './clients/payments.client.js';
import { RecommendationsClient } from './clients/recommendations.client.js';
import { DemoController } from './demo/demo.controller.js';
import { Dependencies } from './demo/dependencies.js';
import { ProductsController } from './products.controller.js';

import { OptionalRedis, RedisModule } from './redis.module.js';
import { resilienceOptions } from './resilience.config.js';
import { ShippingController } from './shipping.controller.js';

@Module({
  imports: [
    ResilienceModule.forRootAsync({
      imports: [RedisModule],
      inject: [OptionalRedis],
      useFactory: ({ client }: OptionalRedis) => resilienceOptions(client),
    }),
    ToolsModule.register({ plans: { checkout: checkoutPlan } }),
    RedisModule,
  ],
  controllers: [CheckoutController, ProductsController, ShippingController, DemoController],
  providers: [
    { provide: Dependencies, useFactory: () => Dependencies.start() },
    InventoryClient,
    MailClient,
    PaymentsClient,
    RecommendationsClient,
  ],
})
export class ShopModule {}
