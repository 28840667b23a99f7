import { Injectable, type OnModuleInit } from '@nestjs/common';
import { ToolExecutor } from 'nestjs-breakwater/tools';
import { OptionalDatabase } from '../database.module.js';
import type { checkoutPlan, ShopTools } from './checkout.plan.js';

type Order = Parameters<typeof checkoutPlan>[0];

/** Orders that wait out an outage of payments. With a database, each has a row that commits with its job. */
@Injectable()
export class WaitingOrders implements OnModuleInit {
  constructor(
    private readonly tools: ToolExecutor<ShopTools>,
    private readonly database: OptionalDatabase,
  ) {}

  async onModuleInit(): Promise<void> {
    await this.database.pool?.query(
      'create table if not exists waiting_orders (id text primary key, ticket text)',
    );
  }

  /** Gives the ticket. */
  async add(order: Order): Promise<string> {
    const client = await this.database.pool?.connect();
    if (!client) return (await this.tools.submitPlan('checkout', order)).ticket;
    try {
      await client.query('begin');
      const { ticket } = await this.tools.submitPlan('checkout', order, {
        transaction: (sql, values) => client.query(sql, values),
      });
      await client.query('insert into waiting_orders values ($1, $2)', [order.orderId, ticket]);
      await client.query('commit');
      client.release();
      return ticket;
    } catch (error) {
      // Closing the connection rolls back.
      client.release(true);
      throw error;
    }
  }
}
