import { AsyncLocalStorage } from 'node:async_hooks';
import { expect, it } from '@jest/globals';
import { AMPLE_MS, sleep, watch } from '../../../libs/test-kit/src/fixtures.js';
import {
  DEAD,
  describeOnEachJobStore,
  FINISHED,
  HOUR_MS,
  jobOf,
  open,
  STATES,
  ticketsOf,
} from '../../../libs/test-kit/src/job-stores.js';

describeOnEachJobStore('the job store', () => {
  it('starts empty, and may be closed twice', async () => {
    const { store } = open();
    await store.check();
    expect([
      await store.get('a'),
      await store.stateOf('a'),
      await store.count(STATES),
      await store.listTickets('ready', 10),
      await store.listDead(0, 10),
    ]).toEqual([undefined, undefined, 0, [], []]);
    await store.close();
    await store.close();
  });

  it.each(['7', 'a:b', '__proto__', '{ü} *\n'])('keeps a job under the ticket %j', async (ticket) => {
    const { store } = open();
    const before = Date.now();
    await store.add(jobOf(ticket), 0);
    const job = await store.get(ticket);
    expect([job.data, job.progress, job.outcome]).toEqual([jobOf(ticket), undefined, undefined]);
    expect(job.changedAt).toBeGreaterThanOrEqual(before);
    expect(await store.listTickets('ready', 10)).toEqual([ticket]);
  });

  it('returns values as JSON would, and shares none with its callers', async () => {
    const { store } = open();
    const input = { at: new Date(0), missing: undefined, list: [1] };
    await store.add(jobOf('a', input), 0);
    input.list.push(2);
    (await store.get('a')).data.args[0].value.list.push(3);
    const { value } = (await store.get('a')).data.args[0];
    expect(Object.entries(value)).toEqual([
      ['at', '1970-01-01T00:00:00.000Z'],
      ['list', [1]],
    ]);
  });

  it('counts and lists the jobs of each state', async () => {
    const { store, addInEachState } = open({ concurrency: 1 });
    await addInEachState();
    for (const state of STATES)
      expect([await store.count([state]), await store.listTickets(state, 10)]).toEqual([1, [state]]);
    await store.add(jobOf('another'), 0);
    expect(await store.count(['ready', 'delayed', 'claimed'])).toBe(4);
    expect(await store.listTickets('ready', 1)).toHaveLength(1);
  });

  it('ignores a ticket that it has, in any state', async () => {
    const { store, addInEachState, states } = open({ concurrency: 1 });
    await addInEachState();
    for (const ticket of STATES) {
      await store.add(jobOf(ticket, 'other input'), 0);
      expect((await store.get(ticket)).data).toEqual(jobOf(ticket));
    }
    expect([await states(), await store.count(STATES)]).toEqual([STATES, 5]);
  });

  it('wakes only a delayed job, and requeues only a dead one', async () => {
    const { store, addInEachState, states } = open({ concurrency: 1 });
    await addInEachState();
    const jobs = await Promise.all(STATES.map((ticket) => store.get(ticket)));
    for (const job of jobs) await job.wake();
    expect(await states()).toEqual(['ready', 'ready', 'claimed', 'finished', 'dead']);
    expect(await Promise.all(jobs.map((job) => job.requeue()))).toEqual([false, false, false, false, true]);
    expect(await states()).toEqual(['ready', 'ready', 'claimed', 'finished', 'ready']);
  });

  it('keeps one log per job, in one order for all its readers and in any state', async () => {
    const { store, addInEachState } = open({ concurrency: 1 });
    await addInEachState();
    for (const ticket of STATES) {
      const [first, second] = [await store.get(ticket), await store.get(ticket)];
      expect([await first.log.append(ticket), await second.log.append('b')]).toEqual([1, 2]);
      expect(await first.log.readFrom(0)).toEqual({ lines: [ticket, 'b'], length: 2 });
      expect(await second.log.readFrom(1)).toEqual({ lines: ['b'], length: 2 });
      expect(await second.log.readFrom(2)).toEqual({ lines: [], length: 2 });
    }
  });

  it('gives each of many lines that are appended at once a place of its own', async () => {
    const { store } = open();
    await store.add(jobOf('a'), 0);
    const [{ log }, written] = [
      await store.get('a'),
      Array.from({ length: 50 }, (_, index) => `line ${index}`),
    ];
    const lengths = await Promise.all(written.map((line) => log.append(line)));
    const { lines } = await log.readFrom(0);
    expect([lengths.map((length) => lines[length - 1]), lines.length]).toEqual([written, 50]);
  });

  it('runs the oldest jobs first, and no more at once than its concurrency', async () => {
    const { store, runs, consume, nthRun } = open({ concurrency: 2 });
    for (const ticket of 'abcd') await store.add(jobOf(ticket), 0);
    consume();
    const second = await nthRun(2);
    await sleep(50);
    expect([runs.length, await store.count(['claimed'])]).toEqual([2, 2]);
    second.end(FINISHED);
    await nthRun(3);
    expect([ticketsOf(runs.map(({ job }) => job)), await store.stateOf('d')]).toEqual([
      'abc'.split(''),
      'ready',
    ]);
  });

  it('gives each job to only one of two consumers', async () => {
    const { store, runs, consume, nthRun } = open({ concurrency: 3 });
    consume();
    consume();
    await Promise.all('abcdef'.split('').map((ticket) => store.add(jobOf(ticket), 0)));
    await nthRun(6);
    expect(ticketsOf(runs.map(({ job }) => job)).toSorted()).toEqual('abcdef'.split(''));
  });

  it("runs a job outside its submitter's async context", async () => {
    const { store, consume, nthRun } = open();
    const context = new AsyncLocalStorage();
    const seen = [];
    consume(() => void seen.push(context.getStore()));
    await context.run('request', () => store.add(jobOf('a'), 0));
    await nthRun(1);
    await context.run('request', () => store.add(jobOf('b'), 10));
    await nthRun(2);
    expect(seen).toEqual([undefined, undefined]);
  });

  it('runs a delayed job when it is due, and not before', async () => {
    const { store, consume, nthRun } = open();
    consume();
    const addedAt = Date.now();
    await store.add(jobOf('a'), 100);
    const first = await nthRun(1);
    expect(Date.now()).toBeGreaterThanOrEqual(addedAt + 100);
    const dueAt = Date.now() + 100;
    await first.job.delayUntil(dueAt);
    first.end({ state: 'delayed' });
    await nthRun(2);
    expect(Date.now()).toBeGreaterThanOrEqual(dueAt);
  });

  it('runs a job again that is delayed until a past time, with its progress and log', async () => {
    const { store, consume, nthRun, reach } = open();
    consume();
    await store.add(jobOf('a'), 0);
    const first = await nthRun(1);
    await first.job.saveProgress({ pages: 1 });
    await first.job.saveProgress({ pages: 2 });
    await first.job.log.append('began');
    await first.job.delayUntil(Date.now() - 1_000);
    first.end({ state: 'delayed' });

    const { job, end } = await nthRun(2);
    expect([job.progress, (await job.log.readFrom(0)).lines]).toEqual([{ pages: 2 }, ['began']]);
    const before = Date.now();
    end(FINISHED);
    await reach('a', 'finished');
    const { progress, outcome, changedAt } = await store.get('a');
    expect([progress, outcome, changedAt >= before]).toEqual([{ pages: 2 }, FINISHED.outcome, true]);
  });

  it('ends the claim of a job that is delayed, and holds a very long delay', async () => {
    const { store, runs, consume, nthRun } = open();
    consume();
    await store.add(jobOf('a'), 0);
    const { job, end } = await nthRun(1);
    await job.delayUntil(Date.now() + 1_000 * HOUR_MS);
    expect(await job.renew()).toBe(false);
    await expect(job.delayUntil(0)).rejects.toThrow(/claim|lock/i);
    end({ state: 'delayed' });
    await sleep(50);
    expect([await store.stateOf('a'), runs.length]).toEqual(['delayed', 1]);
  });

  it('hands out a job whose claim lapses, however often, and ignores what the lost runs report', async () => {
    const { store, runs, consume, nthRun } = open({ lockDuration: 100, concurrency: 3 });
    const consumer = consume();
    await store.add(jobOf('a'), 0);
    await nthRun(3);
    const stopped = consumer.stop();
    const [first, second] = runs;
    expect(await first.job.renew()).toBe(false);
    await expect(first.job.delayUntil(0)).rejects.toThrow(/claim|lock/i);
    first.end(FINISHED);
    second.end(DEAD);
    for (const { end } of runs) end({ state: 'delayed' });
    await stopped;
    expect(await store.count(['finished', 'dead', 'delayed'])).toBe(0);
  });

  it('appends several lines at once while a claim holds, and none once it has ended or lapsed', async () => {
    const { store, consume, nthRun } = open();
    consume();
    await store.add(jobOf('a'), 0);
    const { job } = await nthRun(1);
    expect([await job.log.append('a'), await job.appendIfHeld(['b', '"c", {\\}'])]).toEqual([1, 3]);
    await job.delayUntil(Date.now() + HOUR_MS);
    expect(await job.appendIfHeld(['d'])).toBeUndefined();
    expect((await job.log.readFrom(0)).lines).toEqual(['a', 'b', '"c", {\\}']);

    const brief = open({ lockDuration: 100, concurrency: 1 });
    brief.consume();
    await brief.store.add(jobOf('a'), 0);
    const lapsing = await brief.nthRun(1);
    await sleep(150);
    expect(await lapsing.job.appendIfHeld(['late'])).toBeUndefined();
  });

  it('keeps a claim that is renewed', async () => {
    const { store, runs, consume, nthRun, reach } = open({ lockDuration: AMPLE_MS });
    consume();
    await store.add(jobOf('a'), 0);
    const { job, end } = await nthRun(1);
    for (const pastFirstClaim = Date.now() + AMPLE_MS * 1.1; Date.now() < pastFirstClaim; await sleep(100))
      expect(await job.renew()).toBe(true);
    end(FINISHED);
    await reach('a', 'finished');
    expect(runs).toHaveLength(1);
  });

  it('lists dead jobs in pages, the latest first', async () => {
    const { store, consume, addAndEnd } = open();
    consume();
    for (const ticket of 'bca') {
      await addAndEnd(ticket, DEAD);
      await sleep(2);
    }
    expect(ticketsOf(await store.listDead(0, 10))).toEqual('acb'.split(''));
    expect(ticketsOf(await store.listDead(1, 1))).toEqual(['c']);
    expect(await store.listDead(3, 10)).toEqual([]);
    const read = await store.readMany(['c', 'unknown', 'a']);
    expect(read.map(({ ticket }) => ticket).toSorted()).toEqual(['a', 'c']);
  });

  it('requeues a dead job with its log, once, even if two ask at the same time', async () => {
    const { store, consume, nthRun, addAndEnd } = open();
    consume();
    const [first, second] = [await addAndEnd('a', DEAD), await store.get('a')];
    await first.log.append('died');
    expect((await Promise.all([first.requeue(), second.requeue()])).filter(Boolean)).toHaveLength(1);
    expect((await (await nthRun(2)).job.log.readFrom(0)).lines).toEqual(['died']);
  });

  it('removes a dead job and its log, and frees its ticket', async () => {
    const { store, consume, addAndEnd } = open();
    consume();
    const dead = await addAndEnd('a', DEAD);
    await dead.log.append('died');
    await dead.remove();
    await dead.wake();
    expect([await store.get('a'), await dead.requeue(), await dead.log.readFrom(0)]).toEqual([
      undefined,
      false,
      { lines: [], length: 0 },
    ]);
    expect((await (await addAndEnd('a', FINISHED)).log.readFrom(0)).lines).toEqual([]);
  });

  it('removes no job that is not dead, not even one that was when it was read', async () => {
    const { store, addInEachState, states } = open({ concurrency: 1 });
    await addInEachState();
    const jobs = await Promise.all(STATES.map((ticket) => store.get(ticket)));
    await jobs.at(-1).requeue();
    for (const job of jobs) await job.remove();
    expect(await states()).toEqual(['ready', 'delayed', 'claimed', 'finished', 'ready']);
  });

  it('removes finished jobs after keepFinishedFor, and keeps dead ones', async () => {
    const { store, consume, nthRun, reach, addAndEnd } = open({ keepFinishedFor: 100 });
    consume();
    await addAndEnd('dead', DEAD);
    await store.add(jobOf('finished'), 0);
    const endedAt = Date.now();
    (await nthRun(2)).end(FINISHED);
    await reach('finished', undefined);
    expect(Date.now()).toBeGreaterThanOrEqual(endedAt + 100);
    expect([await store.count(STATES), await store.stateOf('dead')]).toEqual([1, 'dead']);
  });

  it('stops once the running jobs are stored, and claims no more', async () => {
    const { store, runs, consume, nthRun } = open({ concurrency: 1 });
    const consumer = consume();
    for (const ticket of 'ab') await store.add(jobOf(ticket), 0);
    const { end } = await nthRun(1);
    const stopping = consumer.stop();
    const stopped = watch(stopping);
    await sleep(50);
    expect(stopped.state).toBe('pending');
    end(FINISHED);
    await stopping;
    expect([await store.stateOf('a'), await store.stateOf('b'), runs.length]).toEqual([
      'finished',
      'ready',
      1,
    ]);
  });

  it('remembers the first copy of an outbox row, for as long as the last caller asked', async () => {
    const { store } = open();
    const copies = await Promise.all(['x', 'y'].map((copy) => store.firstCopyOf('row', copy, HOUR_MS)));
    expect([...copies, await store.firstCopyOf('other row', 'z', HOUR_MS)]).toEqual(['x', 'x', 'z']);
    expect(await store.firstCopyOf('row', 'y', 10)).toBe('x');
    await sleep(50);
    expect(await store.firstCopyOf('row', 'y', HOUR_MS)).toBe('y');
  });
});
