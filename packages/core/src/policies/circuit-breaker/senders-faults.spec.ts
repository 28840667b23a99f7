// A forged webhook and a caller who leaves are no outage of ours.
import { createHmac } from 'node:crypto';
import { get as httpGet } from 'node:http';
import { describe, expect, it } from '@jest/globals';
import { Controller, Get, Post, Req, Res } from '@nestjs/common';
import { Webhooks } from '@octokit/webhooks';
import axios from 'axios';
import { OpenAI } from 'openai';
import { Webhook } from 'standardwebhooks';
import Stripe from 'stripe';
import { failureOf, quiet, startServer, until } from '../../../../../libs/test-kit/src/fixtures.js';
import { ADAPTERS, startApp } from '../../../../../libs/test-kit/src/nest-app.js';
import { CircuitBreaker, ResilienceService } from '../../../../module/src/index.js';
import { createPolicy } from 'nestjs-breakwater/core';

/** Enough to open a circuit. */
const CALLS = 12;
const SECRET = `whsec_${btoa('a secret')}`;
const stateOf = (app) => app.get(ResilienceService).snapshot().circuits[0].state;

describe('a webhook', () => {
  const RAW = '{"id":1}';
  const now = () => String(Math.floor(Date.now() / 1_000));
  const stripe = ({ headers }, body = RAW, secret = SECRET) =>
    Stripe.webhooks.constructEvent(body, headers['stripe-signature'], secret);
  const signedAt = (time) =>
    `t=${time},v1=${createHmac('sha256', SECRET).update(`${time}.${RAW}`).digest('hex')}`;
  const forged = () => ({
    'stripe-signature': `t=${now()},v1=00`,
    'x-hub-signature-256': `sha256=${'0'.repeat(64)}`,
    'webhook-id': '1',
    'webhook-timestamp': now(),
    'webhook-signature': 'v1,AAAA',
  });

  async function outcomeOf(verify, headers, { adapter = 'express', body = RAW } = {}) {
    @Controller()
    class Routes {
      @Post() @CircuitBreaker() async receive(@Req() request) {
        await verify(request);
      }
    }
    const { app, get, logs } = await startApp(adapter, { controllers: [Routes] });
    const init = { method: 'POST', body, headers: { 'content-type': 'application/json', ...headers } };
    const statuses = new Set();
    for (let count = 0; count < CALLS; count++) statuses.add((await get('/', init)).status);
    return { statuses: [...statuses], state: stateOf(app), hasAlerted: logs.errors.length > 0 };
  }
  const THEIRS = { statuses: [400], state: 'closed', hasAlerted: false };
  const OURS = { statuses: [500], state: 'closed', hasAlerted: true };

  describe.each([
    ['Stripe', (request) => stripe(request)],
    ['Standard Webhooks', ({ headers }) => new Webhook(SECRET).verify(RAW, headers)],
    ['OpenAI', ({ headers }) => new OpenAI({ apiKey: 'none' }).webhooks.unwrap(RAW, headers, SECRET)],
    [
      'Octokit',
      ({ headers }) =>
        new Webhooks({ secret: SECRET }).verifyAndReceive({
          id: '1',
          name: 'push',
          payload: RAW,
          signature: headers['x-hub-signature-256'],
        }),
    ],
  ])('checked by %s', (_, verify) => {
    it.each(ADAPTERS)('is a 400 with a wrong signature, on %s', async (adapter) => {
      expect(await outcomeOf(verify, forged(), { adapter })).toEqual(THEIRS);
    });

    it('is a 400 with no signature', async () => {
      expect(await outcomeOf(verify, {})).toEqual(THEIRS);
    });
  });

  it('is a 400 when it is sent again much later, or with no body', async () => {
    expect(await outcomeOf(stripe, { 'stripe-signature': signedAt(1) })).toEqual(THEIRS);
    expect(await outcomeOf((request) => stripe(request, null), forged(), { body: '' })).toEqual(THEIRS);
  });

  it.each([
    ['has no secret', (request) => stripe(request, RAW, '')],
    ['passes the parsed body', (request) => stripe(request, request.body)],
    ['keeps no raw body', (request) => stripe(request, request.rawBody ?? null)],
  ])('raises an alert when the app %s', async (_, verify) => {
    expect(await outcomeOf(verify, { 'stripe-signature': signedAt(now()) })).toEqual(OURS);
  });
});

describe("a caller's own signal", () => {
  const CLIENTS = {
    fetch: (url, signal) => fetch(url, { signal }),
    axios: (url, signal) => axios.get(url, { signal }),
  };

  /** Whether a healthy call is still let through after the others. */
  async function staysClosed(makeCall) {
    const server = await startServer();
    const policy = createPolicy({ circuitBreaker: {}, logger: quiet });
    for (let count = 0; count < CALLS; count++) await failureOf(makeCall(policy, server.next('hang')));
    return policy.execute(() => true).catch(() => false);
  }

  const abortedMidway = (send, reason) => async (policy, server) => {
    const [controller, before] = [new AbortController(), server.calls];
    let isOver = false;
    const outcome = failureOf(policy.execute(() => send(server.url, controller.signal))).finally(
      () => (isOver = true),
    );
    await until(() => isOver || server.calls > before);
    controller.abort(reason());
    throw await outcome;
  };

  describe.each(Object.entries(CLIENTS))('given to %s', (_, send) => {
    it.each([
      ['an error', () => new Error('Client disconnected')],
      ['a string', () => 'left'],
      ['an object', () => ({ why: 'left' })],
      ["its own connection's error", () => Object.assign(new Error('aborted'), { code: 'ECONNRESET' })],
    ])('opens no circuit when it aborts with %s', async (_, reason) => {
      expect(await staysClosed(abortedMidway(send, reason))).toBe(true);
    });
  });

  it('opens no circuit when it was aborted before the call', async () => {
    const call = (policy, { url }) => {
      const signal = AbortSignal.abort(new Error('Client disconnected'));
      return policy.execute(() => fetch(url, { signal }));
    };
    expect(await staysClosed(call)).toBe(true);
  });

  it('opens the circuit when its reason is a timeout', async () => {
    expect(await staysClosed(abortedMidway(CLIENTS.fetch, () => new DOMException('', 'TimeoutError')))).toBe(
      false,
    );
  });

  it("is not the method's own timer, which opens the circuit", async () => {
    const call = (policy, { url }) =>
      policy.execute(() => {
        const controller = new AbortController();
        setTimeout(() => controller.abort(new Error('Too slow')), 1);
        return fetch(url, { signal: controller.signal });
      });
    expect(await staysClosed(call)).toBe(false);
  });

  it.each(ADAPTERS)(
    'raises no alert when a handler aborts it as its client hangs up, on %s',
    async (adapter) => {
      const server = await startServer();
      let ended = 0;
      @Controller()
      class Routes {
        @Get() @CircuitBreaker() async ask(@Res({ passthrough: true }) response) {
          const controller = new AbortController();
          (response.raw ?? response).on('close', () => controller.abort(new Error('Client disconnected')));
          await fetch(server.url, { signal: controller.signal }).finally(() => ended++);
        }
      }
      const { app, url, logs } = await startApp(adapter, { controllers: [Routes] });
      for (let count = 1; count <= CALLS; count++) {
        server.next('hang');
        const request = httpGet(url).on('error', () => undefined);
        await until(() => server.calls === count);
        request.destroy();
        await until(() => ended === count);
      }
      expect([stateOf(app), logs.errors]).toEqual(['closed', []]);
    },
  );
});
