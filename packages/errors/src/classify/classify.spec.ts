import assert from 'node:assert';
import { describe, expect, it } from '@jest/globals';
import {
  BadGatewayException,
  HttpException,
  InternalServerErrorException,
  NotFoundException,
} from '@nestjs/common';
import { failureOf, refused, startServer } from '../../../../libs/test-kit/src/fixtures.js';
import {
  BulkheadFullException,
  CircuitOpenException,
  classify,
  DomainException,
  InfrastructureException,
  ProgrammingException,
  SystemException,
  TimeoutException,
  UpstreamException,
} from '../../../core/src/index.js';

const answer = (status, headers = {}) =>
  UpstreamException.fromResponse(new Response(null, { status, headers }));
const system = (options) => new SystemException('X', 'x', options);
const brief = (error) => {
  const { kind, decision, delivery, countsAgainstBreaker } = classify(error);
  return `${kind} ${decision} ${delivery} ${countsAgainstBreaker ? 'counts' : 'free'}`;
};

describe.each([
  [
    'business NON_RETRYABLE rejected free',
    [new DomainException('X', 'x'), new NotFoundException(), new HttpException('x', 429), answer(401)],
  ],
  [
    'system RETRYABLE not-sent counts',
    [
      refused(),
      system({ cause: refused() }),
      new InternalServerErrorException('x', { cause: refused() }),
      new Error('x', { cause: refused() }),
    ],
  ],
  [
    'system RETRYABLE unknown counts',
    [
      new TimeoutException(),
      new InfrastructureException('X', 'x'),
      new BadGatewayException(),
      ...[408, 500, 502, 503, 504].map((status) => answer(status)),
      system({ retryable: true, cause: new Error('x') }),
    ],
  ],
  [
    'system RETRYABLE rejected counts',
    [system({ retryable: true }), new InfrastructureException('X', 'x', { delivery: 'rejected' })],
  ],
  ['system RETRY_WITH_DELAY rejected counts', [answer(429), system({ retryable: true, retryAfter: '2s' })]],
  ['system NON_RETRYABLE not-sent counts', [system({ retryable: false, cause: refused() })]],
  ['system NON_RETRYABLE not-sent free', [new CircuitOpenException(), new BulkheadFullException()]],
  [
    'system NON_RETRYABLE unknown counts',
    [
      new Error('x'),
      'text',
      null,
      system(),
      answer(501),
      new InternalServerErrorException(),
      new TypeError('fetch failed'),
      answer(503, { 'x-should-retry': 'false' }),
    ],
  ],
  [
    'programming NON_RETRYABLE unknown free',
    [
      new TypeError('x'),
      new RangeError('x'),
      new ReferenceError('x'),
      new ProgrammingException('x', { cause: refused() }),
      new assert.AssertionError({}),
    ],
  ],
  ['cancelled NON_RETRYABLE unknown free', [AbortSignal.abort().reason]],
])('%s', (expected, errors) => {
  it.each(errors.map((error) => [error]))('is the verdict on %p', (error) => {
    expect(brief(error)).toBe(expected);
  });
});

it.each([
  [{ 'retry-after': '3' }, 3_000],
  [{ 'retry-after': '0.5' }, 500],
  [{ 'retry-after': '3', 'retry-after-ms': '2500' }, 2_500],
  [{ 'retry-after': 'Wed, 21 Oct 2015 07:28:30 GMT', date: 'Wed, 21 Oct 2015 07:28:00 GMT' }, 30_000],
  [{ 'retry-after': 'Wed Oct 21 07:28:30 2015', date: 'Wed, 21 Oct 2015 07:28:00 GMT' }, 30_000],
  [{ 'retry-after': 'Wed, 21 Oct 2015 07:28:30 GMT' }, 0],
  [{ 'retry-after': '-1' }, undefined],
  [{ 'retry-after': 'soon 5' }, undefined],
])('reads %j as a wait of %p', (headers, expected) => {
  const { retryAfterMs, decision } = classify(answer(503, headers));
  expect([retryAfterMs, decision]).toEqual([
    expected,
    expected === undefined ? 'RETRYABLE' : 'RETRY_WITH_DELAY',
  ]);
});

it("tells a live fetch's network failures from its bugs", async () => {
  const server = (await startServer()).next('reset', 'reset-mid-body', 'hang');
  const verdict = async (...args) =>
    brief(await failureOf(fetch(...args).then((response) => response.text())));
  expect(await verdict(server.url)).toBe('system RETRYABLE unknown counts');
  expect(await verdict(server.url)).toBe('system RETRYABLE unknown counts');
  expect(await verdict(server.url, { signal: AbortSignal.timeout(50) })).toBe(
    'system RETRYABLE unknown counts',
  );
  expect(await verdict('not a url')).toBe('programming NON_RETRYABLE not-sent free');

  const dead = await startServer();
  await dead.stop();
  expect(await verdict(dead.url)).toBe('system RETRYABLE not-sent counts');
});
