// What the manual's examples take from the reader's own app.
import type { HttpService } from '@nestjs/axios';
import type { CanActivate, INestApplication, Type } from '@nestjs/common';
import type { DeadLetters, DeclaredError, ResilienceService } from 'nestjs-breakwater';
import type { GuardedFetch } from 'nestjs-breakwater/http';
import type { ToolExecutor } from 'nestjs-breakwater/tools';
import type { Pool } from 'pg';
import type { DataSource } from 'typeorm';

export interface Stock {
  sku: string;
  available: number;
}

export interface Order {
  id: number;
}

interface Api {
  stock(sku: string, options?: { signal: AbortSignal }): Promise<Stock>;
  charge(order: Order): Promise<void>;
  render(order: Order, callbackUrl: string): Promise<void>;
  ship(order: Order): Promise<void>;
  unlock(order: Order): Promise<void>;
}

interface Prisma {
  readonly order: { create(query: { data: Order }): Promise<Order> };
  $executeRaw(sql: TemplateStringsArray): Promise<number>;
  $transaction(work: (transaction: Prisma) => Promise<void>): Promise<void>;
}

export interface PrismaService {
  $queryRawUnsafe(sql: string, ...values: unknown[]): Promise<unknown>;
  $executeRawUnsafe(sql: string, ...values: unknown[]): Promise<number>;
  $transaction<Result>(work: (transaction: PrismaService) => Promise<Result>): Promise<Result>;
}

export declare class Provider {
  protected readonly api: Api;
  protected readonly dataSource: DataSource;
  protected readonly db: Pool;
  protected readonly mailer: { send(order: Order): Promise<void> };
  protected readonly sms: { send(order: Order): Promise<void> };
  protected readonly prisma: Prisma;
  protected readonly http: HttpService;
  protected readonly tools: ToolExecutor;
}

export declare class MailboxBusyError extends Error {
  readonly mailbox: string;
}
export declare class QuotaError extends Error {
  readonly quota: number;
}

export declare const api: Api;
export declare const app: INestApplication;
export declare const AppModule: Type;
export declare const deadLetters: DeadLetters;
export declare const error: unknown;
export declare const inventory: GuardedFetch;
export declare const OperatorsOnlyGuard: Type<CanActivate>;
export declare const OrderErrors: { ORDER_NOT_FOUND: DeclaredError };
export declare const PasswordGuard: Type<CanActivate>;
export declare const queueAndStore: object;
export declare const resilience: ResilienceService;
export declare const SignatureGuard: Type<CanActivate>;
export declare const tools: ToolExecutor;
