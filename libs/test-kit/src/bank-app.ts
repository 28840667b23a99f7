// A monthly settlement of about 80 calls of Prisma, Redis and HTTP, with one mistake for each rule of a rehearsal.
import { Controller, Injectable, Post, UnauthorizedException } from '@nestjs/common';
import type { Redis } from 'ioredis';
import { Retry, Timeout } from 'nestjs-breakwater';
import type { TestAppOptions } from './nest-app.js';

type Model = Record<
  'findUnique' | 'findFirst' | 'findMany' | 'count' | 'aggregate' | 'create' | 'update' | 'deleteMany',
  (query?: object) => Promise<unknown>
>;

/** The part of the generated Prisma client that the app uses. */
export interface BankDatabase extends Record<'account' | 'basket' | 'item' | 'mark', Model> {
  $transaction(work: (transaction: BankDatabase) => Promise<unknown>): Promise<unknown>;
}

export interface BankClients {
  readonly prisma: BankDatabase;
  readonly redis: Redis;
  readonly ratesUrl: string;
  readonly paymentsUrl: string;
}

export const BANK_TABLES = `
  create type "BasketState" as enum ('open');
  create table marks (name text primary key);
  create table accounts (id int primary key, balance int not null);
  create table baskets (id serial primary key, state "BasketState" not null default 'open');
  create table items (id serial primary key, "basketId" int not null references baskets);
  insert into accounts select id, 100 from generate_series(1, 10) id;
  insert into baskets default values;
  insert into items ("basketId") values (1);`;

export function bankApp({ prisma, redis, ratesUrl, paymentsUrl }: BankClients): TestAppOptions {
  @Injectable()
  class Bank {
    @Timeout('1m')
    async signIn(): Promise<void> {
      try {
        await prisma.mark.findFirst({ where: { name: 'session' } });
        await prisma.account.findFirst({ where: { id: 1 } });
      } catch {
        throw new UnauthorizedException();
      }
    }

    @Timeout('1m')
    async statement(id: number): Promise<void> {
      await redis.get(`statement:${id}`).catch(() => null);
      await prisma.account.findUnique({ where: { id } });
      await prisma.basket.findMany({ include: { items: true } });
      await prisma.item.count();
      await prisma.account.aggregate({ _sum: { balance: true } });
      await prisma.mark.findMany();
    }

    @Timeout('1m')
    async closeMonth(): Promise<void> {
      await prisma.$transaction(async (transaction) => {
        await transaction.mark.deleteMany();
        await transaction.mark.create({ data: { name: 'closed' } });
      });
    }

    @Timeout('1m')
    async transfer(): Promise<void> {
      await prisma.account.update({ where: { id: 1 }, data: { balance: { decrement: 10 } } });
      await prisma.item.findFirst();
      await prisma.account.update({ where: { id: 2 }, data: { balance: { increment: 10 } } });
    }

    @Retry({ idempotent: true })
    @Timeout('1m')
    async chargeFee(): Promise<void> {
      await fetch(`${paymentsUrl}/charges`, { method: 'POST' });
    }

    async convert(): Promise<void> {
      await fetch(`${ratesUrl}/rates/eur`);
      await fetch(`${ratesUrl}/rates/usd`);
    }

    notify(): void {
      void fetch(`${paymentsUrl}/receipts`, { method: 'POST' });
    }
  }

  @Controller()
  class Settlements {
    constructor(private readonly bank: Bank) {}

    @Post('settle')
    async settle(): Promise<void> {
      await this.bank.signIn();
      await this.bank.convert();
      for (let id = 1; id <= 10; id++) await this.bank.statement(id);
      await this.bank.transfer();
      await this.bank.closeMonth();
      await this.bank.chargeFee();
      this.bank.notify();
    }
  }
  return { providers: [Bank], controllers: [Settlements] };
}
