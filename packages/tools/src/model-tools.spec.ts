import Anthropic from '@anthropic-ai/sdk';
import { describe, expect, it } from '@jest/globals';
import { toStandardJsonSchema } from '@valibot/to-json-schema';
import * as v from 'valibot';
import { z } from 'zod';
import { failureOf, refused, sleep, startServer } from '../../../libs/test-kit/src/fixtures.js';
import { fromManual } from '../../../libs/test-kit/src/manual.js';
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
    expect((await start(SCHEMAS[library])).tools.offer(['weather', 'words']).list()).toMatchObject([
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
  expect(() => tools.offer(['weather']).list()).toThrow(message);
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

describe('an offer', () => {
  async function startSupport(providers = []) {
    const done = [];
    class Orders {
      @Tool('find_order', { input: z.object({ id: z.string() }), idempotent: true })
      async find({ id }) {
        return { id, state: 'shipped' };
      }
      @Tool('add_note') async note(note) {
        done.push(['note', note]);
      }
      @Tool('refund') async refund(order) {
        done.push(['refund', order]);
      }
    }
    const { app } = await startContext({
      imports: [ToolsModule.register()],
      providers: [...providers, Orders],
    });
    return { app, tools: app.get(ToolExecutor), done };
  }

  it("in the manual's loop lets a model correct its call, and keeps it from a tool that it was not offered", async () => {
    const { tools, done } = await startSupport();
    const calls = [
      ['refund', { id: '7' }],
      ['refnd', { id: '7' }],
      ['find_ordr', {}],
      ['find_order', { order: '7' }],
      ['find_order', { id: '7' }],
      ['add_note', { text: 'late' }],
    ];
    const api = (await startServer()).always(() => ({
      body: {
        content: calls.splice(0, 1).map(([name, input]) => ({ type: 'tool_use', id: 'call', name, input })),
      },
    }));
    const runAgent = fromManual('guide/llm.md', 'runAgent', {}, { tools, toModelError });
    await runAgent(new Anthropic({ baseURL: api.url, apiKey: 'key', maxRetries: 0 }), []);

    const last = JSON.parse(api.requests.at(-1).body);
    expect(last.tools).toMatchObject([
      { name: 'find_order', input_schema: { required: ['id'] } },
      { name: 'add_note' },
    ]);
    const told = last.messages.filter(({ role }) => role === 'user').map(({ content }) => content[0].content);
    expect(told.map((text) => JSON.parse(text))).toMatchObject([
      { code: 'UNKNOWN_TOOL', message: 'There is no tool named "refund"' },
      { code: 'UNKNOWN_TOOL', message: 'There is no tool named "refnd"' },
      { code: 'UNKNOWN_TOOL', message: 'There is no tool named "find_ordr"; use "find_order"' },
      { code: 'VALIDATION_ERROR' },
      { id: '7', state: 'shipped' },
      null,
    ]);
    expect(done).toEqual([['note', { text: 'late' }]]);
  });

  it('does not grow with the list that it was made from', async () => {
    const { tools, done } = await startSupport();
    const ids = ['add_note'];
    const offer = tools.offer(ids);
    ids.push('refund');
    await expect(offer.call('refund')).rejects.toMatchObject({ code: 'UNKNOWN_TOOL' });
    expect([offer.list().map(({ id }) => id), done]).toEqual([['add_note'], []]);
  });

  it('refuses ids that are wrong', async () => {
    const { tools } = await startSupport();
    expect(() => tools.offer(['add_not'])).toThrow('there is no tool named "add_not"; use "add_note"');
    expect(() => tools.offer('add_note')).toThrow('give a list of ids');
  });

  it('can be made in a constructor, where a wrong id stops the start', async () => {
    const offering = (ids) => ({
      provide: 'offer',
      inject: [ToolExecutor],
      useFactory: (tools) => tools.offer(ids),
    });
    const { app } = await startSupport([offering(['find_order'])]);
    expect(await app.get('offer').call('find_order', { id: '7' })).toEqual({ id: '7', state: 'shipped' });
    await expect(startSupport([offering(['find_ordr'])])).rejects.toThrow('use "find_order"');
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
  expect(() => app.get(ToolExecutor).offer([id]).list()).toThrow(new RegExp(`The tool "${id}": .*${fix}`));
});
