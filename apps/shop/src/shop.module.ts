import { Module } from '@nestjs/common';
import { ResilienceModule } from 'nestjs-breakwater';
import { CheckoutController } from './checkout/checkout.controller.js';
import { InventoryClient } from './clients/inventory.client.js';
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
  ],
  controllers: [CheckoutController, ProductsController, ShippingController, DemoController],
  providers: [
    { provide: Dependencies, useFactory: () => Dependencies.start() },
    InventoryClient,
    PaymentsClient,
    RecommendationsClient,
  ],
})
export class ShopModule {}
