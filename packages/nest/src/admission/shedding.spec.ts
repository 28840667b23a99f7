import { expect, it, jest } from '@jest/globals';
import { Controller, Get } from '@nestjs/common';
import { afterTest, gate, until } from '../../../../libs/test-kit/src/fixtures.js';
import { ADAPTERS, startApp } from '../../../../libs/test-kit/src/nest-app.js';
import { Priority } from '../../../module/src/index.js';
import { AdaptiveCap } from './adaptive-cap.js';
import { LoopDelay } from './loop-delay.js';

function room(cap, priority) {
  let admitted = 0;
  while (cap.tryEnter(priority)) admitted += 1;
  for (let left = 0; left < admitted; left++) cap.leave(priority);
  return admitted;
}

it('lowers the cap while the loop is late, never to nothing, and raises it again', () => {
  const cap = new AdaptiveCap(50, 100);
  const afterReadings = (count, delayMs) => {
    for (let reading = 0; reading < count; reading++) cap.adjust(room(cap, 'normal') && delayMs);
    return ['background', 'normal', 'critical'].map((priority) => room(cap, priority));
  };
  expect(afterReadings(1, 500)).toEqual([50, 90, 100]);
  expect(afterReadings(1, 100)).toEqual([25, 50, 100]);
  expect(afterReadings(20, 500)).toEqual([1, 2, 4]);
  expect(afterReadings(10, 0)).toEqual([50, 90, 100]);
});

it('keeps room for a higher priority when the cap falls below what the lower ones hold', () => {
  const cap = new AdaptiveCap(50, 1_000);
  for (let count = 0; count < 60; count++) cap.tryEnter('background');
  for (let reading = 0; reading < 3; reading++) cap.adjust(500);
  expect(['background', 'normal', 'critical'].map((priority) => room(cap, priority))).toEqual([0, 2, 6]);

  cap.tryEnter('normal');
  cap.tryEnter('normal');
  expect(['background', 'normal', 'critical'].map((priority) => room(cap, priority))).toEqual([0, 0, 4]);
});

it('reads one stall once, and a turn that goes on and on from inside it', () => {
  let clock = 0;
  jest.useFakeTimers({ doNotFake: ['performance'] });
  jest.spyOn(performance, 'now').mockImplementation(() => clock);
  afterTest(() => jest.useRealTimers().restoreAllMocks());
  const readings = [];
  const loopDelay = new LoopDelay(50, (delayMs) => readings.push(delayMs));
  const turn = (...busyMs) => {
    for (const ms of busyMs) loopDelay.check((clock += ms));
    jest.advanceTimersByTime(20);
  };
  loopDelay.start();

  turn(320, 1);
  for (let count = 0; count < 5; count++) turn(20);
  turn(80, 60, 60);
  expect(readings).toEqual([300, 0, 60, 120, 180]);
});

it.each(ADAPTERS)('sheds the lowest priority first, before any work, and recovers (%s)', async (adapter) => {
  const held = gate();
  let running = 0;
  const hold = () => ++running && held.promise;
  @Controller()
  @Priority('background')
  class Routes {
    @Get('background') background() {
      return hold();
    }
    @Get('normal') @Priority('normal') normal() {
      return hold();
    }
    @Priority('critical') @Get('critical') critical() {
      return hold();
    }
  }
  const { get, logs } = await startApp(adapter, {
    controllers: [Routes],
    resilience: { shedding: { maxInFlight: 10, maxEventLoopDelay: '1m' } },
  });

  const pending = [];
  for (const [path, fillsTo] of [
    ['/background', 5],
    ['/normal', 9],
    ['/critical', 10],
  ]) {
    for (let count = running; count < fillsTo; count++) pending.push(get(path));
    await until(() => running === fillsTo);
    const { status, body, headers } = await get(path);
    expect([status, body.error.code, headers.get('retry-after'), running]).toEqual([
      503,
      'SERVICE_BUSY',
      '1',
      fillsTo,
    ]);
  }
  held.open();
  expect((await Promise.all(pending)).map(({ status }) => status)).toEqual(Array(10).fill(200));
  expect((await get('/background')).status).toBe(200);
  expect([logs.errors, logs.warnings]).toEqual([[], [expect.stringContaining('overloaded')]]);
});
