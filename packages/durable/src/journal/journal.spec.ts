import { describe, expect, it } from '@jest/globals';
import {
  awaiting,
  began,
  died,
  failed,
  FAILURE,
  journalOf,
  logOf,
  postponed,
  succeeded,
} from '../../../../libs/test-kit/src/journals.js';
import { acceptCallback, callbackToken, newSecret, parseToken } from './callback.js';
import { Journal } from './journal.js';
import { hasSucceeded, isStepInDoubt } from './step-state.js';

const CANCELLED = { type: 'cancelled' } as const;
const EXPIRED = { type: 'expired' } as const;
const IN_DOUBT = { isInDoubt: true };
const KEYED = { type: 'keyed', of: 'call', target: 'bank', key: 'k', change: 'POST' } as const;

const stepAfter = async (...entries) => (await journalOf(...entries)).steps.get('call');
const lineOf = (entry) => JSON.stringify(entry);

/** The journal once a person has answered the death that ends these entries. */
async function answered(entries, answer = {}, unchecked = []) {
  const journal = await journalOf(...entries, died());
  await journal.append({
    type: 'replayed',
    death: entries.length,
    unchecked: { units: unchecked, at: 7_000 },
    ...answer,
  });
  return journal;
}

describe('a step', () => {
  it.each([
    ['has begun and not reported', [], true],
    ['waits after a try that was not sent', [postponed('call')], false],
    [
      'waits after a try in doubt and one that was not sent',
      [postponed('call', IN_DOUBT), began('call'), postponed('call')],
      true,
    ],
    ['was begun again by the same run', [began('call'), postponed('call')], false],
    ['was begun again by another run', [began('call', { run: 'second' }), postponed('call')], true],
    ['awaits its callback', [awaiting('call')], true],
    ['failed cleanly', [failed('call')], false],
    [
      'failed cleanly after a try in doubt',
      [postponed('call', IN_DOUBT), began('call'), failed('call')],
      true,
    ],
    [
      'failed by its callback after a try in doubt',
      [postponed('call', IN_DOUBT), failed('call', {}, 'hook')],
      false,
    ],
    [
      'succeeded after a try in doubt',
      [postponed('call', IN_DOUBT), began('call'), succeeded('call')],
      false,
    ],
  ])('that %s is in doubt or not', async (_, entries, isInDoubt) => {
    expect(isStepInDoubt(await stepAfter(began('call'), ...entries))).toBe(isInDoubt);
  });

  it('keeps its first ending', async () => {
    const step = await stepAfter(began('call'), succeeded('call', 1), failed('call'), succeeded('call', 2));
    expect(step.ended).toEqual({ ending: { result: 1 }, order: 1 });
  });

  it('stores a failure after a try in doubt with an unknown delivery, and a success as it is', async () => {
    const before = [began('call'), postponed('call', IN_DOUBT), began('call')];
    expect((await stepAfter(...before, failed('call'))).ended.ending).toEqual({
      failure: { ...FAILURE, delivery: 'unknown' },
      isInDoubt: true,
    });
    expect((await stepAfter(...before, succeeded('call'))).ended.ending).toEqual({ result: 'done' });
  });

  it('counts a try once though its line is stored twice, and counts no interrupted one', async () => {
    const turn = postponed('call', { isInterrupted: true, turn: { line: 'a', givenAt: 0 }, excusedMs: 300 });
    const step = await stepAfter(
      began('call'),
      postponed('call'),
      postponed('call'),
      began('call'),
      turn,
      turn,
    );
    expect(step).toMatchObject({ tries: 1, turns: 1, since: 1_300 });
  });

  it('keeps the tool, compensation and secret of its first try, and the idempotence of its open one', async () => {
    const step = await stepAfter(
      began('call', { tool: 'a', compensate: 'undo a', secret: 'a', idempotent: true }),
      postponed('call'),
      began('call', { tool: 'b', idempotent: false }),
      began('call', { run: 'second', idempotent: true }),
    );
    expect(step).toMatchObject({
      tool: 'a',
      compensate: 'undo a',
      secret: 'a',
      idempotent: false,
      openRun: 'first',
    });
  });

  it('counts the workers that died in it until it ends', async () => {
    const runs = ['a', 'b', 'b', 'c'].map((run) => began('step:pay', { run }));
    const deathsAfter = async (...entries) => (await journalOf(...runs, ...entries)).workerDeaths;
    expect(await deathsAfter(began('step:ship'))).toBe(3);
    expect(await deathsAfter(postponed('step:pay'))).toBe(2);
    expect(await deathsAfter(succeeded('step:pay'))).toBe(0);
  });

  it('loses no time to a wait for a worker that can run its job', async () => {
    const unrunnable = [3_000, 4_000].map((at) => ({ type: 'unrunnable', at }) as const);
    const journal = await journalOf(began('call'), ...unrunnable, { type: 'revived', at: 8_000 });
    expect([journal.steps.get('call').since, journal.unrunnableSince, journal.wasResumedByPerson]).toEqual([
      6_000,
      undefined,
      false,
    ]);
    expect((await stepAfter(began('call'), ...unrunnable, { type: 'revived' })).since).toBe(1_000);
  });
});

describe('a cancellation', () => {
  it.each([
    ['a running call', [began('call')], true],
    ['a call that has ended', [began('call'), succeeded('call')], false],
    ['a plan that has closed', [{ type: 'closed' }], false],
    ['a dead letter', [died()], false],
    ['a job that was revived', [died(), { type: 'revived' }], true],
  ])('of %s counts or not', async (_, entries, isCancelled) => {
    expect(await journalOf(...entries, CANCELLED)).toMatchObject({ isCancelled, wakeUps: 1 });
  });

  it('lets only compensations begin', async () => {
    const journal = await journalOf(CANCELLED, began('step:pay'), began('undo:stock'));
    expect([...journal.steps.keys()]).toEqual(['undo:stock']);
  });

  it("refuses a call's callback, but takes a worker's report and the callback of a plan's step", async () => {
    const endsWith = async (step, by) =>
      hasSucceeded((await journalOf(began(step), CANCELLED, succeeded(step, 1, by))).steps.get(step));
    expect([
      await endsWith('call', 'hook'),
      await endsWith('call'),
      await endsWith('step:pay', 'hook'),
    ]).toEqual([false, true, true]);
  });
});

describe('a replay', () => {
  it('forgets the failed steps and their keys, and keeps those that succeeded', async () => {
    const entries = [began('step:a'), succeeded('step:a'), began('call'), KEYED, KEYED, failed('call')];
    const use = { target: 'bank', key: 'k', change: 'POST' };
    expect(await journalOf(...entries)).toMatchObject({
      keyUses: new Map([['call', [use, use]]]),
      wasReplayed: false,
    });
    const journal = await answered(entries);
    expect([[...journal.steps.keys()], journal.keyUses.size]).toEqual([['step:a'], 0]);
    expect(journal).toMatchObject({ isDead: false, wasReplayed: true, wasResumedByPerson: true });
  });

  it.each([
    [succeeded('call'), true],
    [failed('call'), false],
    [postponed('call'), false],
  ])('takes only a success from the worker of a forgotten step (%#)', async (report, isTaken) => {
    const journal = await answered([began('call')]);
    await journal.append(report);
    expect(journal.steps.has('call')).toBe(isTaken);
  });

  it('counts only for the death that the person saw, and only once', async () => {
    expect((await answered([began('call')], { death: 0 })).isDead).toBe(true);
    const journal = await answered([began('call')]);
    await journal.append(began('call', { run: 'second' }));
    await journal.append({ type: 'replayed', death: 1, unchecked: { units: [], at: 0 } });
    expect(journal.steps.has('call')).toBe(true);
  });

  it('keeps the doubt about a step that nobody checked, and gives it its tries anew', async () => {
    const tries = [
      began('call'),
      postponed('call'),
      began('call'),
      awaiting('call'),
      failed('call', IN_DOUBT),
    ];
    expect((await answered(tries, {}, ['call'])).steps.get('call')).toMatchObject({
      since: 7_000,
      tries: 0,
      wasInDoubt: true,
      ended: undefined,
      callbackDueAt: undefined,
      postponed: { type: 'postponed', until: 7_000, failure: FAILURE, isInDoubt: true },
    });
    expect((await answered([began('call')], {}, ['call'])).steps.get('call')).toMatchObject({
      openRun: undefined,
      postponed: undefined,
      wasInDoubt: true,
    });
  });

  it('lets a step that nobody checked wait on for its callback', async () => {
    const journal = await answered([began('call'), awaiting('call')], {}, ['call']);
    expect(journal.steps.get('call')).toMatchObject({ callbackDueAt: 9_000, wasInDoubt: false });
  });

  it('lifts a cancellation and a deadline, unless undoing has begun', async () => {
    const stopped = [began('step:a'), succeeded('step:a'), CANCELLED, EXPIRED];
    const undoing = [began('undo:a'), failed('undo:a')];
    expect(await answered(stopped)).toMatchObject({ isCancelled: false, hasExpired: false });
    expect(await answered([...stopped, ...undoing])).toMatchObject({ isCancelled: true, hasExpired: true });
    expect(await answered(undoing)).toMatchObject({ isCancelled: false, hasExpired: false });
  });

  it('repeats only compensations once undoing has begun, and ends the doubt about checked steps', async () => {
    const journal = await answered(
      [
        ...['step:failed', 'step:unchecked', 'undo:a'].flatMap((step) => [
          began(step),
          failed(step, IN_DOUBT),
        ]),
        began('step:lost'),
        began('step:lost', { run: 'second' }),
      ],
      {},
      ['step:unchecked'],
    );
    expect(
      [...journal.steps].map(([step, state]) => [step, isStepInDoubt(state), hasSucceeded(state)]),
    ).toEqual([
      ['step:failed', false, false],
      ['step:unchecked', true, false],
      ['step:lost', false, false],
    ]);
  });
});

describe('a resolution', () => {
  const RESOLVED = { type: 'resolved', unit: 'call', result: 'found', by: 'person' };

  it.each([
    ['a lost step', [], { ending: { result: 'found' }, order: 2 }],
    [
      'a failed step, in its place among the others',
      [failed('call', IN_DOUBT)],
      { ending: { result: 'found' }, order: 1 },
    ],
    ['no step that has succeeded meanwhile', [succeeded('call')], { ending: { result: 'done' }, order: 1 }],
  ])('gives its result to %s', async (_, entries, ended) => {
    const journal = await answered([began('call'), ...entries], RESOLVED);
    expect(journal.steps.get('call')).toMatchObject({ ended, openRun: undefined });
    expect([journal.isDead, [...journal.resolutions.values()]]).toEqual([false, ['person']]);
  });

  it.each([{ unit: 'step:other' }, { death: 0 }])('does nothing with %j', async (fields) => {
    expect((await answered([began('call')], { ...RESOLVED, ...fields })).isDead).toBe(true);
  });
});

describe('the log', () => {
  it('is read again only if another process has written to it', async () => {
    const [lines, reads] = [[], []];
    const log = logOf(lines);
    const journal = new Journal({ ...log, readFrom: (index) => (reads.push(index), log.readFrom(index)) });
    await journal.append(began('call'));
    lines.push('A line of the app', lineOf({ type: 'of a later release', unit: 'call' }), lineOf(CANCELLED));
    await journal.append(EXPIRED);
    expect(journal).toMatchObject({
      length: 5,
      bytes: lines.join('').length,
      isCancelled: true,
      hasExpired: true,
    });
    expect([reads, journal.steps.get('call').openRun]).toEqual([[1], 'first']);
  });

  it('gives each line once to reads that overlap', async () => {
    const lines = [lineOf(EXPIRED)];
    const journal = await Journal.read(logOf(lines));
    lines.push(lineOf(CANCELLED));
    await Promise.all([journal.catchUp(), journal.catchUp()]);
    await journal.catchUp();
    expect(journal).toMatchObject({ length: 2, wakeUps: 1, hasShrunk: false });
    lines.pop();
    await journal.catchUp();
    expect(journal.hasShrunk).toBe(true);
  });

  it('changes nothing if it refuses a write', async () => {
    const journal = await journalOf();
    expect([await journal.appendThrough(async () => undefined, [began('call')]), journal.steps.size]).toEqual(
      [false, 0],
    );
  });
});

describe('a callback', () => {
  const secret = newSecret();
  const waiting = [began('step:other'), began('call', { secret })];
  const NEVER = Number.MAX_SAFE_INTEGER;

  it.each([
    ['before its step has returned', [], secret, true],
    ['in time', [awaiting('call', NEVER)], secret, true],
    ['while no worker can run the job', [died({ unrunnable: 'plan-changed' })], secret, true],
    ['too late', [awaiting('call', 1)], secret, false],
    ['with a wrong secret', [], newSecret(), false],
    ['after the step has ended', [failed('call')], secret, false],
    ['for a dead letter', [died()], secret, false],
  ])('%s is recorded or not', async (_, entries, given, isTaken) => {
    const journal = await journalOf(...waiting, ...entries);
    const { length } = journal;
    expect(await acceptCallback(journal, given, { result: 1 })).toBe(isTaken);
    expect([journal.length - length, journal.wakeUps]).toEqual(isTaken ? [1, 1] : [0, 0]);
  });

  it.each([[succeeded('call', 2, 'rival')], [CANCELLED]])(
    'does not count if %j is stored first',
    async (rival) => {
      const lines = waiting.map(lineOf);
      const journal = await Journal.read(logOf(lines));
      lines.push(lineOf(rival));
      expect(await acceptCallback(journal, secret, { result: 1 })).toBe(false);
    },
  );

  it('has a token that is read whole or not at all', () => {
    const token = callbackToken('order 7', secret);
    expect(parseToken(` ${token}\n`)).toEqual({ ticket: 'order 7', secret });
    expect([`!${token}`, `${token}!`, token.slice(0, -1), 7].map(parseToken)).toEqual(
      Array(4).fill(undefined),
    );
  });
});
