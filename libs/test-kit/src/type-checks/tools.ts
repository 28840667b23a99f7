import { type Plan, Tool, type ToolExecutor, type ToolSettings, ToolsModule } from 'nestjs-breakwater/tools';
import type { Observable } from 'rxjs';
import * as z from 'zod';

interface ShopTools {
  reserve: (input: { sku: string }) => Promise<{ cents: number }>;
  charge: (input: { cents: number }) => Observable<string>;
  release: (input: { input: { sku: string } }) => Promise<void>;
  refund_charge: (input: { result?: string }) => Promise<void>;
  report: () => Promise<void>;
  search: (text?: string) => Promise<string[]>;
}

export async function typed(tools: ToolExecutor<ShopTools>): Promise<[number, string | undefined]> {
  const { steps } = await tools.run({
    steps: {
      stock: { tool: 'reserve', input: { sku: 'kettle' }, compensate: 'release' },
      pay: { tool: 'charge', needs: ['stock'], input: ({ stock }) => ({ cents: stock.cents }) },
    },
  });
  // @ts-expect-error Only the plan's own steps exist.
  console.log(steps.other);
  // @ts-expect-error A step's input is its tool's.
  await tools.run({ steps: { pay: { tool: 'charge', input: { sku: 'kettle' } } } });
  // @ts-expect-error Only declared tools exist.
  await tools.call('refund');
  return [(await tools.call('reserve', { sku: 'kettle' })).cents, steps.pay.result];
}

export function untyped(tools: ToolExecutor): Promise<unknown> {
  return tools.run({
    steps: {
      a: { tool: 'any', input: 1 },
      b: { tool: 'other', needs: ['a'], input: (results) => results.a },
    },
  });
}

export async function missingInput(tools: ToolExecutor<ShopTools>, loose: ToolExecutor): Promise<void> {
  await Promise.all([tools.call('report'), tools.call('search'), loose.call('any'), loose.submit('any')]);
  await tools.submit('report', undefined, { delay: '1m' });
  await tools.run({ steps: { report: { tool: 'report' }, found: { tool: 'search' } } });
  // @ts-expect-error The tool needs an input.
  await tools.call('reserve');
  // @ts-expect-error So does its job.
  await tools.submit('reserve');
  // @ts-expect-error Options are no reason to leave it out.
  await tools.submit('reserve', undefined, { ticket: 'a' });
  // @ts-expect-error And so does its step.
  await tools.run({ steps: { stock: { tool: 'reserve' } } });
}

export async function compensators(tools: ToolExecutor<ShopTools>): Promise<void> {
  const input = { cents: 1 };
  await tools.run({ steps: { pay: { tool: 'charge', input, compensate: 'refund_charge' } } });
  await tools.run({ steps: { pay: { tool: 'charge', input, compensate: 'report' } } });
  // @ts-expect-error A compensator gets `{ input, result }`, and not the step's input.
  await tools.run({ steps: { pay: { tool: 'charge', input, compensate: 'charge' } } });
  // @ts-expect-error This one expects another tool's input.
  await tools.run({ steps: { pay: { tool: 'charge', input, compensate: 'release' } } });
  await tools.run({
    // @ts-expect-error This one expects another tool's result.
    steps: { stock: { tool: 'reserve', input: { sku: 'a' }, compensate: 'refund_charge' } },
  });
}

const product = z.object({ sku: z.string(), count: z.number().default(1) });
const settings: ToolSettings = { input: product };

export class Schemas {
  @Tool('exact', { input: product, idempotent: true })
  async exact(_input: { sku: string; count: number }): Promise<void> {}

  @Tool('wider', { input: product })
  async *wider(_input: { sku: string }): AsyncGenerator<string> {}

  @Tool('unused', { input: product })
  async unused(): Promise<void> {}

  @Tool('transformed', { input: z.string().transform(Number) })
  async transformed(_input: number): Promise<void> {}

  @Tool('untyped', settings)
  async untyped(_input: { sku: string }): Promise<void> {}

  @Tool('keyed', { queue: { key: ({ sku }: { sku: string }) => sku } })
  async keyed(_input: { sku: string }): Promise<void> {}

  // @ts-expect-error The schema gives text.
  @Tool('contradicted', { input: product })
  async contradicted(_input: { sku: number }): Promise<void> {}

  // @ts-expect-error The schema gives no price.
  @Tool('incomplete', { input: product })
  async incomplete(_input: { sku: string; cents: number }): Promise<void> {}

  // @ts-expect-error A tool is asynchronous, with a schema too.
  @Tool('synchronous', { input: product })
  synchronous(_input: { sku: string }): void {}
}

const order = (sku: string): Plan<ShopTools, { stock: 'reserve'; pay: 'charge' }> => ({
  steps: {
    stock: { tool: 'reserve', input: { sku }, compensate: 'release' },
    pay: { tool: 'charge', needs: ['stock'], input: ({ stock }) => ({ cents: stock.cents }) },
  },
});

type FewTools = Pick<ShopTools, 'reserve' | 'charge'>;
declare const purchase: () => Plan<FewTools, { stock: 'reserve'; pay: 'charge' }>;

export const durablePlans = [
  ToolsModule.register({ plans: { purchase } }),
  ToolsModule.register<FewTools>({ plans: { purchase } }),
  ToolsModule.register<ShopTools>({ plans: { purchase } }),
  ToolsModule.register({
    plans: { order, any: (sku: string) => ({ steps: { a: { tool: 'any', input: sku } } }) },
  }),
  ToolsModule.register<ShopTools>({
    plans: {
      order,
      hold: (sku: string) => ({
        steps: { stock: { tool: 'reserve', input: { sku }, compensate: 'release' } },
      }),
    },
  }),
  // @ts-expect-error There is no such tool.
  ToolsModule.register<ShopTools>({ plans: { hold: () => ({ steps: { a: { tool: 'reprot' } } }) } }),
  // @ts-expect-error The step lacks its input.
  ToolsModule.register<ShopTools>({ plans: { hold: () => ({ steps: { a: { tool: 'reserve' } } }) } }),
];
