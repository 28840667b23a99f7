// A checkout of ten steps on five dependencies, as a team would have it before and after it has rehearsed.
import { setTimeout as sleep } from 'node:timers/promises';
import { Controller, Inject, Injectable, type ModuleMetadata, Post } from '@nestjs/common';
import axios from 'axios';
import type { Redis } from 'ioredis';
import { Retry, Timeout } from 'nestjs-breakwater';
import type { Transporter } from 'nodemailer';
import { type DataSource, EntitySchema } from 'typeorm';

export const Order = new EntitySchema<{ id: number; state: string }>({
  name: 'orders',
  columns: { id: { type: Number, primary: true, generated: true }, state: { type: String } },
});

export interface Clients {
  readonly database: DataSource;
  readonly redis: Redis;
  readonly mailer: Transporter;
  readonly inventoryUrl: string;
  readonly paymentsUrl: string;
}

export type Mistake =
  'no guards' | 'wrongly idempotent' | "client's own retry" | 'no timeout' | 'not awaited';

export function sampleApp(
  { database, redis, mailer, inventoryUrl, paymentsUrl }: Clients,
  mistakes: readonly Mistake[] = [],
): ModuleMetadata {
  const has = (mistake: Mistake): boolean => mistakes.includes(mistake);
  const guard = (decorator: MethodDecorator, isOn = true): MethodDecorator =>
    isOn && !has('no guards') ? decorator : () => undefined;
  const [reads, writes] = [
    guard(Retry({ idempotent: true }) as MethodDecorator),
    guard(Retry() as MethodDecorator),
  ];

  @Injectable()
  class Steps {
    @reads async basket(): Promise<unknown> {
      return await redis.get('basket:7');
    }

    @guard(Timeout('10s') as MethodDecorator, !has('no timeout'))
    async stock(): Promise<void> {
      await (await fetch(`${inventoryUrl}/stock/kettle?token=s3cret`)).text();
    }

    @guard(Retry({ idempotent: has('wrongly idempotent') }) as MethodDecorator)
    async save(): Promise<void> {
      await database.getRepository(Order).save({ state: 'new' });
    }

    @writes async charge(): Promise<void> {
      const post = (): Promise<unknown> =>
        axios.post(
          `${paymentsUrl}/charges`,
          {},
          { proxy: false, auth: { username: 'shop', password: 's3cret' } },
        );
      await post().catch((error: unknown) => (has("client's own retry") ? post() : Promise.reject(error)));
    }

    @writes async markPaid(): Promise<void> {
      await database.getRepository(Order).countBy({ state: 'new' });
      await database.getRepository(Order).update({ state: 'new' }, { state: 'paid' });
    }

    @writes async thank(): Promise<void> {
      await mailer.sendMail({ from: 'shop@example.com', to: 'customer@example.com', text: 'Thanks' });
    }
  }

  @Controller()
  class Checkout {
    constructor(@Inject(Steps) private readonly steps: Steps) {}

    @Post('checkout') async checkOut(): Promise<void> {
      const { steps } = this;
      await steps.basket();
      await steps.stock();
      await steps.save();
      await steps.charge();
      await steps.markPaid();
      await steps.basket();
      const thanks = steps.thank();
      await (has('not awaited') ? sleep(1) : thanks);
    }
  }
  return { controllers: [Checkout], providers: [Steps] };
}
