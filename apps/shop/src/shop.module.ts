import { type DynamicModule, Module } from '@nestjs/common';
import { ResilienceModule } from 'nestjs-breakwater';
import { DashboardModule } from 'nestjs-breakwater/dashboard';
import { PrometheusMetricsModule } from 'nestjs-breakwater/prometheus';
import { ToolsModule } from 'nestjs-breakwater/tools';
import { register } from 'prom-client';
import { CheckoutController } from './checkout/checkout.controller.js';
import { checkoutPlan } from './checkout/checkout.plan.js';
import { WaitingOrders } from './checkout/waiting-orders.js';
import { InventoryClient } from './clients/inventory.client.js';
import { MailClient } from './clients/mail.client.js';
import { PaymentsClient } from './clients/payments.client.js';
import { RecommendationsClient } from './clients/recommendations.client.js';
import { DatabaseModule, OptionalDatabase } from './database.module.js';
import { DemoController } from './demo/demo.controller.js';
import { Dependencies } from './demo/dependencies.js';
import { LoopbackGuard } from './demo/loopback.guard.js';
import { MetricsController } from './metrics.controller.js';
import { ProductsController } from './products.controller.js';
import { OptionalRedis, RedisModule } from './redis.module.js';
import { resilienceOptions, type ShopOptions } from './resilience.config.js';
import { ShippingController } from './shipping.controller.js';

@Module({
  imports: [
    ToolsModule.register({ plans: { checkout: checkoutPlan } }),
    PrometheusMetricsModule.register({ registry: register }),
    DashboardModule.register({ guard: LoopbackGuard, actions: true }),
    RedisModule,
    DatabaseModule,
  ],
  controllers: [
    CheckoutController,
    ProductsController,
    ShippingController,
    MetricsController,
    DemoController,
  ],
  providers: [
    { provide: Dependencies, useFactory: () => Dependencies.start() },
    InventoryClient,
    MailClient,
    PaymentsClient,
    RecommendationsClient,
    WaitingOrders,
  ],
})
export class ShopModule {
  static register(options: ShopOptions): DynamicModule {
    const resilience = ResilienceModule.forRootAsync({
      imports: [RedisModule, DatabaseModule],
      inject: [OptionalRedis, OptionalDatabase],
      useFactory: ({ client }: OptionalRedis, database: OptionalDatabase) =>
        resilienceOptions(client, database, options),
    });
    return { module: ShopModule, imports: [resilience] };
  }
}
