import Anthropic from '@anthropic-ai/sdk';
import { describe, expect, it } from '@jest/globals';
import { toStandardJsonSchema } from '@valibot/to-json-schema';
import * as v from 'valibot';
import { z } from 'zod';
import { failureOf, refused, sleep, startServer } from '../../../libs/test-kit/src/fixtures.js';
import { startContext } from '../../../libs/test-kit/src/nest-app.js';
import { ValidationException } from '../../core/src/index.js';
import { toModelError, Tool, ToolExecutor, ToolsModule } from './index.js';

const SCHEMAS = {
  Zod: z.object({ city: z.string(), days: z.number().default(1) }),
  Valibot: toStandardJsonSchema(v.object({ city: v.string(), days: v.optional(v.number(), 1) })),
};

async function start(input, behave = (given) => given) {
  class Tools {
    @Tool('weather', { description: 'The forecast', input, circuitBreaker: {} })
    async weather(given) {
      return behave(given);
    }
    @Tool('words') async *words() {
      yield* ['a', 'b'];
    }
  }
  const { app, logs, resilience } = await startContext({
    imports: [ToolsModule.register()],
    providers: [Tools],
  });
  return { tools: app.get(ToolExecutor), logs, resilience };
}

describe.each(Object.keys(SCHEMAS))('with %s', (library) => {
  it('answers ten bad calls with the field, before any policy runs or any job is stored', async () => {
    const { tools, logs, resilience } = await start(SCHEMAS[library]);
    for (const method of ['submit', ...Array(10).fill('call')]) {
      const error = await failureOf(tools[method]('weather', { city: 7 }));
      expect(error).toBeInstanceOf(ValidationException);
      expect(toModelError(error)).toEqual({
        code: 'VALIDATION_ERROR',
        message: expect.stringContaining('"field":"city"'),
        retryable: false,
        mayHaveHappened: false,
      });
    }
    await expect(tools.run({ steps: { a: { tool: 'weather', input: {} } } })).rejects.toBeInstanceOf(
      ValidationException,
    );
    expect([resilience.snapshot().circuits[0].calls, logs.errors]).toEqual([0, []]);
    expect(await tools.call('weather', { city: 'Oslo' })).toEqual({ city: 'Oslo', days: 1 });
  });

  it('lists each tool with JSON Schema', async () => {
    expect((await start(SCHEMAS[library])).tools.list()).toMatchObject([
      {
        id: 'weather',
        description: 'The forecast',
        inputSchema: { type: 'object', required: ['city'], properties: { city: { type: 'string' } } },
      },
      { id: 'words', inputSchema: { type: 'object', properties: {} } },
    ]);
  });
});

it.each([
  [v.object({}), 'toStandardJsonSchema'],
  [z.string(), 'only pass an object'],
  [z.object({ at: z.date() }), 'Date cannot be represented'],
])('says why it cannot list a schema (%#)', async (schema, message) => {
  const { tools } = await start(schema);
  expect(() => tools.list()).toThrow(message);
});

it('tells a model the nearest name of a tool that it invented', async () => {
  expect(toModelError(await failureOf((await start()).tools.call('wether')))).toEqual({
    code: 'UNKNOWN_TOOL',
    message: 'There is no tool named "wether"; use "weather"',
    retryable: false,
    mayHaveHappened: false,
  });
});

it.each([
  [refused(), 'SERVICE_UNAVAILABLE', true, false],
  [Object.assign(new Error('secret'), { code: 'ECONNRESET' }), 'SERVICE_UNAVAILABLE', false, true],
  [Object.assign(new Error('secret'), { code: 'CERT_HAS_EXPIRED' }), 'UPSTREAM_ERROR', false, false],
  [new TypeError('secret'), 'INTERNAL_ERROR', false, false],
])(
  'tells a model of a raw error, and hides its message (%#)',
  async (error, code, retryable, mayHaveHappened) => {
    const { tools } = await start(undefined, () => Promise.reject(error));
    const told = toModelError(await failureOf(tools.call('weather')));
    expect(told).toEqual({
      code,
      retryable,
      mayHaveHappened,
      message: expect.not.stringMatching(/secret|ECONN/),
    });
  },
);

it('gives the values of a tool that is a generator as a list', async () => {
  expect(await (await start()).tools.call('words')).toEqual(['a', 'b']);
});

it.each([
  [undefined, 50],
  [3, 3],
])('with concurrency %j runs %i steps at once', async (concurrency, expected) => {
  let [running, most] = [0, 0];
  const { tools } = await start(undefined, async () => {
    most = Math.max(most, ++running);
    await sleep(1);
    running -= 1;
  });
  const steps = Object.fromEntries(Array.from({ length: 120 }, (_, index) => [index, { tool: 'weather' }]));
  expect([(await tools.run({ steps }, { concurrency })).status, most]).toEqual(['succeeded', expected]);
});

it("lets a model correct its call in a tool loop on Anthropic's SDK", async () => {
  const { tools } = await start(SCHEMAS.Zod);
  const calls = [
    ['wether', {}],
    ['weather', { town: 'Oslo' }],
    ['weather', { city: 'Oslo' }],
  ];
  const api = (await startServer()).always(() => ({
    body: {
      content: calls.splice(0, 1).map(([name, input]) => ({ type: 'tool_use', id: 'call', name, input })),
    },
  }));
  const client = new Anthropic({ baseURL: api.url, apiKey: 'key', maxRetries: 0 });
  const offered = tools
    .list()
    .map(({ id, description, inputSchema }) => ({ name: id, description, input_schema: inputSchema }));

  const results = [];
  for (;;) {
    const {
      content: [block],
    } = await client.messages.create({ model: 'model', max_tokens: 9, tools: offered, messages: [] });
    if (!block) break;
    results.push(await tools.call(block.name, block.input).catch(toModelError));
  }
  expect(results).toMatchObject([{ code: 'UNKNOWN_TOOL' }, { code: 'VALIDATION_ERROR' }, { city: 'Oslo' }]);
  expect(JSON.parse(api.requests[0].body).tools[0]).toMatchObject({
    name: 'weather',
    input_schema: { required: ['city'] },
  });
});

it.each([
  ['orders.create', z.object({}), 'rename it, as to "orders_create"'],
  ['create order', z.object({}), 'rename it, as to "create_order"'],
  ['create', z.union([z.object({ a: z.string() }), z.object({ b: z.string() })]), 'refuses a union'],
  [
    'create',
    z.discriminatedUnion('k', [z.object({ k: z.literal(1) }), z.object({ k: z.literal(2) })]),
    'refuses a union',
  ],
])('does not list the tool %s, which a provider would refuse (%#)', async (id, input, fix) => {
  class Tools {
    @Tool(id, { input }) async create() {}
  }
  const { app } = await startContext({ imports: [ToolsModule.register()], providers: [Tools] });
  expect(() => app.get(ToolExecutor).list()).toThrow(new RegExp(`The tool "${id}": .*${fix}`));
});
