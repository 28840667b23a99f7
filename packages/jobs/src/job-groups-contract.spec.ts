import { expect, it } from '@jest/globals';
import { sleep, until } from '../../../libs/test-kit/src/fixtures.js';
import {
  DEAD,
  describeOnEachJobStore,
  FINISHED,
  HOUR_MS,
  jobOf,
  keyedJob,
  open,
  orderedJob,
  putOff,
} from '../../../libs/test-kit/src/job-stores.js';
import { countWaiting } from '../../durable/src/queue/waiting-jobs.js';
import { placementOf } from '../../durable/src/store/placement.js';

describeOnEachJobStore('the job store with priorities and limits', () => {
  it('runs jobs by priority, with or without a key, and the oldest first within one', async () => {
    const { addAll, consume, finishRuns } = open({ concurrency: 1 });
    await addAll(
      { ...jobOf('a'), priority: 'background' },
      keyedJob('b', { priority: 'background' }),
      jobOf('c'),
      keyedJob('d'),
      { ...jobOf('e'), priority: 'critical' },
      keyedJob('f', { priority: 'critical' }),
    );
    consume();
    expect(await finishRuns(6)).toBe('e f c d a b');
  });

  it('keeps the priority of a job through a delay', async () => {
    const { store, addAll, consume, nthRun, finishRuns } = open({ concurrency: 1 });
    consume();
    await addAll(jobOf('first'));
    await nthRun(1);
    await addAll(jobOf('normal'));
    await store.add({ ...jobOf('background'), priority: 'background' }, 1);
    await store.add({ ...jobOf('critical'), priority: 'critical' }, 1);
    await sleep(20);
    expect(await finishRuns(4)).toBe('first critical normal background');
  });

  it("runs no more of a key's jobs than its limit, on all consumers together, and parks the rest", async () => {
    const { store, addAll, consume, nthRun, runs, started, reach } = open();
    await addAll(...['a1', 'a2', 'a3', 'a4', 'b1'].map((ticket) => keyedJob(ticket, { limit: 2 })));
    expect([await store.stateOf('a2'), await store.stateOf('a3')]).toEqual(['ready', 'parked']);
    consume();
    consume();
    await nthRun(3);
    await sleep(50);
    expect(started().split(' ').toSorted()).toEqual(['a1', 'a2', 'b1']);
    expect([await store.count(['parked']), (await store.listTickets('parked', 9)).toSorted()]).toEqual([
      2,
      ['a3', 'a4'],
    ]);
    runs.find(({ job }) => job.data.ticket === 'a2').end(FINISHED);
    await reach('a3', 'claimed');
    expect(await store.stateOf('a4')).toBe('parked');
  });

  it("keeps the keys of tools and tenants apart, and shares a tool's own limit between tenants", async () => {
    const { store, addAll, consume, nthRun, started } = open();
    const keyless = { key: undefined, name: 'export' };
    await addAll(
      keyedJob('a1'),
      keyedJob('a2', { name: 'refund' }),
      keyedJob('a3', { tenant: 'acme' }),
      keyedJob('a4', { tenant: 'acme' }),
      keyedJob('b', { ...keyless, tenant: 'acme' }),
      keyedJob('c', { ...keyless, tenant: 'globex' }),
    );
    consume();
    await nthRun(4);
    expect([started(), await store.countParked()]).toEqual([
      'a1 a2 a3 b',
      { worker: 0, key: 1, limit: 1, 'dead-letter': 0 },
    ]);
  });

  it('lets keys take turns, with each other and with plain jobs', async () => {
    const { addAll, consume, nthRun, finishRuns } = open({ concurrency: 1 });
    await addAll(...['a1', 'a2', 'a3', 'a4', 'b1', 'b2'].map((ticket) => keyedJob(ticket)));
    consume();
    await nthRun(1);
    await addAll(jobOf('plain'));
    expect(await finishRuns(7)).toBe('a1 b1 plain a2 b2 a3 a4');
  });

  it('keeps the place of a job that has a slot while all consumers are busy, and counts it as ready', async () => {
    const { store, addAll, consume, nthRun, finishRuns } = open({ concurrency: 1 });
    consume();
    await addAll(jobOf('first'));
    await nthRun(1);
    await addAll(
      keyedJob('a1'),
      keyedJob('a2'),
      orderedJob('b'),
      keyedJob('c', { key: undefined }),
      jobOf('plain'),
    );
    expect(await countWaiting(store)).toEqual({ worker: 4, time: 0, key: 1, limit: 0, 'dead-letter': 0 });
    expect(await finishRuns(6)).toBe('first a1 b c plain a2');
  });

  it('gives no early turn to a key whose job is put off', async () => {
    const { addAll, consume, nthRun, finishRuns } = open({ concurrency: 1 });
    await addAll(keyedJob('a1'), keyedJob('a2'), jobOf('plain'));
    consume();
    await putOff(await nthRun(1));
    expect(await finishRuns(3)).toBe('a1 plain a2');
  });

  it('takes a due job for ready before any consumer has looked at it', async () => {
    const { store, reach } = open();
    await store.add(jobOf('due'), 1);
    await store.add(jobOf('later'), HOUR_MS);
    await reach('due', 'ready');
    expect([await store.stateOf('later'), await countWaiting(store)]).toMatchObject([
      'delayed',
      { worker: 1, time: 1 },
    ]);
  });

  it("serves a key's line by priority, and hurries a job that has the slot of a more urgent one", async () => {
    const { addAll, consume, nthRun, finishRuns } = open({ concurrency: 1 });
    await addAll(jobOf('first'), keyedJob('a1', { priority: 'background' }), jobOf('plain'));
    consume();
    await nthRun(1);
    await addAll(keyedJob('a2', { priority: 'background' }), keyedJob('a3', { priority: 'critical' }));
    expect(await finishRuns(5)).toBe('first a1 a3 plain a2');
  });

  it('frees the slot of a job that is delayed or dead, and parks it when it returns', async () => {
    const { store, addAll, consume, nthRun, reach, finishRuns } = open();
    consume();
    await addAll(keyedJob('a1'), keyedJob('a2'), keyedJob('a3'), keyedJob('a4'));
    await putOff(await nthRun(1));
    (await nthRun(2)).end(DEAD);
    await nthRun(3);
    await reach('a2', 'dead');
    await (await store.get('a1')).wake();
    await reach('a1', 'parked');
    await (await store.get('a2')).requeue();
    await reach('a2', 'parked');
    await store.add(keyedJob('a5'), 10);
    await reach('a5', 'parked');
    expect(await finishRuns(7)).toBe('a1 a2 a3 a4 a1 a2 a5');
  });

  it('gives no slot to a job before its time', async () => {
    const { store, addAll, consume, finishRuns } = open();
    consume();
    await store.add(keyedJob('a1'), HOUR_MS);
    await addAll(keyedJob('a2'));
    expect(await finishRuns(1)).toBe('a2');
    await (await store.get('a1')).wake();
    expect(await finishRuns(2)).toBe('a2 a1');
  });

  it('leaves a parked job where it is when it is woken, requeued or added again', async () => {
    const { store, addAll, consume, nthRun, finishRuns } = open();
    consume();
    await addAll(orderedJob('a1'), orderedJob('a2'), orderedJob('a3'));
    await nthRun(1);
    const parked = await store.get('a2');
    await parked.wake();
    await addAll(orderedJob('a2'), orderedJob('a1'));
    expect([await parked.requeue(), await parked.log.append('cancelled'), parked.data]).toEqual([
      false,
      1,
      orderedJob('a2'),
    ]);
    expect([await store.stateOf('a2'), await store.count(['parked'])]).toEqual(['parked', 2]);
    expect(await finishRuns(3)).toBe('a1 a2 a3');
  });

  it('finishes a job without a run only while it is parked', async () => {
    const { store, addAll, consume, nthRun, finishRuns } = open();
    consume();
    await addAll(orderedJob('a1'), orderedJob('a2'), orderedJob('a3'));
    await nthRun(1);
    for (const ticket of ['a1', 'a2']) await (await store.get(ticket)).finishParked({ isCancelled: true });
    expect([await store.stateOf('a1'), await store.stateOf('a2'), (await store.get('a2')).outcome]).toEqual([
      'claimed',
      'finished',
      { isCancelled: true },
    ]);
    expect(await finishRuns(2)).toBe('a1 a3');
  });

  it('runs an ordered key in order, whatever the priorities, and holds it through a delay', async () => {
    const { store, addAll, consume, nthRun, finishRuns, runs } = open();
    await addAll(
      orderedJob('a1', { priority: 'background' }),
      orderedJob('a2'),
      orderedJob('a3', { priority: 'critical' }),
    );
    consume();
    await putOff(await nthRun(1));
    await sleep(50);
    expect([runs.length, await store.stateOf('a2')]).toEqual([1, 'parked']);
    await (await store.get('a1')).wake();
    expect(await finishRuns(4)).toBe('a1 a1 a2 a3');
  });

  it('holds an ordered key behind a dead job, until that has finished or is removed', async () => {
    const { store, addAll, consume, nthRun, reach, finishRuns } = open();
    const { group } = placementOf(orderedJob('a'));
    consume();
    await addAll(orderedJob('a1'), orderedJob('a2'), orderedJob('a3'));
    const first = await nthRun(1);
    expect(await store.hasDeadHolder(group)).toBe(false);
    first.end(DEAD);
    await reach('a1', 'dead');
    expect([await store.hasDeadHolder(group), await store.countParked()]).toEqual([
      true,
      { worker: 0, key: 0, limit: 0, 'dead-letter': 2 },
    ]);
    await (await store.get('a1')).requeue();
    await finishRuns(2);
    (await nthRun(3)).end(DEAD);
    await reach('a2', 'dead');
    await (await store.get('a2')).remove();
    expect(await finishRuns(4)).toBe('a1 a1 a2 a3');
  });

  it('keeps the slot of a job whose claim lapses, and lets no lost run free it', async () => {
    const { store, addAll, consume, nthRun, runs } = open({ lockDuration: 100, concurrency: 3 });
    await addAll(keyedJob('a1'), keyedJob('a2'));
    consume();
    await nthRun(3);
    runs[0].end(FINISHED);
    await expect(runs[1].job.delayUntil(Date.now() + HOUR_MS)).rejects.toThrow(/claim|lock/i);
    await nthRun(4);
    expect([runs[3].job.data.ticket, await store.stateOf('a2')]).toEqual(['a1', 'parked']);
  });

  it("goes by each job's own limit, so that a deploy can change it", async () => {
    const { store, addAll, consume, nthRun } = open();
    consume();
    await addAll(keyedJob('a1'), keyedJob('a2', { limit: Number.MAX_SAFE_INTEGER }), keyedJob('a3'));
    const [first, second] = [await nthRun(1), await nthRun(2)];
    first.end(FINISHED);
    await sleep(50);
    expect(await store.stateOf('a3')).toBe('parked');
    second.end(FINISHED);
    await nthRun(3);
  });

  it('admits the jobs of more keys than it takes on at once', async () => {
    const { store, consume, runs } = open({ concurrency: 20 });
    const keys = Array.from({ length: 250 }, (_, key) => `key ${key}`);
    await Promise.all(keys.map((key) => store.add(keyedJob(key, { key }), 0)));
    consume(({ end }) => end(FINISHED));
    await until(async () => (await store.count(['finished'])) === keys.length);
    expect(runs).toHaveLength(keys.length);
  });
});
