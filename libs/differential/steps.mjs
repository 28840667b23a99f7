import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';

const PAUSE_MS = 20;
const ignore = () => undefined;

/** Each reads a part of the argument and then changes it, so a second run would read something else. */
const CHANGES = {
  delete(order, id) {
    const note = order.notes[id];
    delete order.notes[id];
    return note;
  },
  shift: (order, id) => order.lines[id].shift(),
  increment: (order, id) => order.counts[id].value++,
};

export function orderFor(stepCount) {
  const each = (make) => Array.from({ length: stepCount }, make);
  return {
    notes: Object.fromEntries(each(() => 'note').entries()),
    lines: each(() => ['first', 'second']),
    counts: each(() => ({ value: 0 })),
  };
}

/**
 * Gives `perform(steps, order, scope)`. A scope has the `tag` that names the run in each effect, the values `taken`
 * from the order so far, the transaction's `client` if any, and the run's `track`, `queue` and nested `call`.
 */
export function performerFor({ postgresPort, upstreamPort, deadPort }) {
  const [pool, deadPool] = [postgresPort, deadPort].map((port) =>
    new pg.Pool({ host: '127.0.0.1', port, user: 'test', database: 'postgres', max: 20 })
      .on('error', ignore)
      .on('connect', (client) => client.on('error', ignore)),
  );

  const tries = new Map();
  function faultNow({ id, fault }, { tag, hasFaults }) {
    const key = `${tag}/${id}`;
    tries.set(key, (tries.get(key) ?? 0) + 1);
    return hasFaults && tries.get(key) <= fault?.times ? fault.kind : 'none';
  }
  const effectOf = ({ id }, { tag, taken }) => [tag, id, ...taken.map(String)].join('/');

  async function request(step, _order, scope) {
    const fault = faultNow(step, scope);
    const query = new URLSearchParams({ fault, effect: effectOf(step, scope) });
    const port = fault === 'refused' ? deadPort : upstreamPort;
    const response = await fetch(`http://127.0.0.1:${port}/?${query}`, { method: step.kind });
    await response.text();
    if (!response.ok) throw Object.assign(new Error(`Status ${response.status}`), { response });
  }

  /** The comment tells the proxy where to cut. */
  function query(sql, step, scope) {
    const fault = faultNow(step, scope);
    return (fault === 'refused' ? deadPool : (scope.client ?? pool)).query(`${sql} /* ${fault} */`);
  }

  async function transaction(step, order, scope) {
    const inside = { ...scope, client: await pool.connect() };
    let isBroken = false;
    try {
      await inside.client.query('begin');
      await perform(step.steps, order, inside);
      await query('commit', step, inside);
    } catch (error) {
      await inside.client.query('rollback').catch(() => (isBroken = true));
      throw error;
    } finally {
      inside.client.release(isBroken);
    }
  }

  const start = ({ branches }, order, scope) => branches.map((steps) => perform(steps, order, scope));
  const STEPS = {
    GET: request,
    POST: request,
    SELECT: (step, _order, scope) => query('select 1', step, scope),
    INSERT: (step, _order, scope) =>
      query(`insert into effects values ('${effectOf(step, scope)}')`, step, scope),
    transaction,
    'after a pause': ({ steps }, order, scope) => sleep(PAUSE_MS).then(() => perform(steps, order, scope)),
    queue: ({ steps }, order, scope) => scope.queue(() => perform(steps, order, scope)),
    call: ({ steps }, order, scope) => scope.call(steps, order, scope),
    try: ({ steps }, order, scope) => perform(steps, order, scope).catch(ignore),
    background: ({ steps }, order, scope) => void perform(steps, order, scope).catch(ignore),
    all: (...args) => Promise.all(start(...args)),
    async allSettled(...args) {
      const failed = (await Promise.allSettled(start(...args))).find(({ status }) => status === 'rejected');
      if (failed) throw failed.reason;
    },
    any: (...args) => Promise.any(start(...args)),
    // Which branch wins is a matter of timing, so it must not decide whether the program goes on.
    race: (...args) => Promise.race(start(...args)).catch(ignore),
  };

  function perform(steps, order, outer) {
    return outer.track(async () => {
      let scope = outer;
      for (const step of steps) {
        if (step.kind === 'change')
          scope = { ...scope, taken: [...scope.taken, CHANGES[step.how](order, step.id)] };
        else await STEPS[step.kind](step, order, scope);
      }
    });
  }
  return perform;
}
