import type { ToolExecutor } from 'nestjs-breakwater/tools';
import type { Observable } from 'rxjs';

interface ShopTools {
  reserve: (input: { sku: string }) => Promise<{ cents: number }>;
  charge: (input: { cents: number }) => Observable<string>;
  release: (input: { input: { sku: string } }) => Promise<void>;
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
