import { fork } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { freePort } from '../servers/src/free-port.js';
import { CuttingProxy } from '../test-kit/src/cutting-proxy.js';
import { until } from '../test-kit/src/fixtures.js';
import { everyStepOf, numbered } from './programs.mjs';
import { startUpstream } from './upstream.mjs';

const PAST_THE_DEFAULT_TIMEOUT_MS = 31_000;

/** Cuts every statement whose comment asks for it. */
async function startProxy(port) {
  const proxy = await CuttingProxy.start(port);
  proxy.cutEvery('before', /\/\* reset \*\//);
  proxy.cutEvery('after', /\/\* answer lost \*\//);
  return proxy;
}

/** Sends one request to each run, and waits until all its work has ended, or the process has. */
async function drive(child, runs, upstream, setUp) {
  const [busy, failed, failedInside, answered] = [new Set(), new Set(), new Set(), new Set()];
  const hasEnded = () => child.exitCode !== null || child.signalCode !== null;
  const closed = once(child, 'close');
  child.on('message', ({ type, name }) => {
    if (type === 'busy') busy.add(name);
    if (type === 'idle') busy.delete(name);
    if (type === 'failed') failed.add(name);
    if (type === 'nested call failed') failedInside.add(name);
  });
  const next = (type) =>
    Promise.race([
      closed,
      new Promise((resolve) => child.on('message', (message) => message.type === type && resolve(message))),
    ]);
  const skip = (skipMs) => (child.send({ skipMs }, () => undefined), next('skipped'));

  await next('started');
  child.send(setUp, () => undefined);
  const { port } = await next('listening');
  for (const { name, program } of runs) {
    const method = program.caller === 'is the GET handler' ? 'GET' : 'POST';
    void fetch(`http://127.0.0.1:${port}/${name}`, { method })
      .then(async (response) => (await response.text()) !== 'fallback' && response.ok)
      .catch(() => false)
      .then((isGood) => [isGood || failed.add(name), answered.add(name)]);
  }

  const isOver = (name) => answered.has(name) && !busy.has(name);
  // A message may arrive later than an answer. Skipping no time brings those that are on their way.
  const untilEach = (isReady) => {
    const areReady = () => hasEnded() || runs.every(({ name }) => isReady(name));
    return until(async () => areReady() && (await skip(0), areReady()));
  };
  await untilEach((name) => isOver(name) || upstream.stalled.has(name));
  await skip(PAST_THE_DEFAULT_TIMEOUT_MS);
  upstream.resume();
  await untilEach(isOver);
  return { failed, failedInside, hasEnded: hasEnded() };
}

/**
 * Runs each `{ program, hasFaults }` in one new process, under a bare decorator or under none. Gives each run's
 * effects and whether it said that it failed, or else the `crash` that ended the process.
 */
export async function runAll(postgres, decorator, requested) {
  await postgres.pool.query('create table if not exists effects (name text); truncate effects');
  const [proxy, upstream] = [await startProxy(postgres.port), await startUpstream()];
  const runs = requested.map(({ program, hasFaults }, at) => ({
    name: `seed${program.seed}_${at}`,
    hasFaults,
    program: numbered(program),
    stepCount: everyStepOf(program.steps).length,
  }));
  const child = fork(new URL('app.mjs', import.meta.url), {
    execArgv: [],
    stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
  });
  const stderr = text(child.stderr);
  try {
    const ports = { postgresPort: proxy.port, upstreamPort: upstream.port, deadPort: await freePort() };
    const { failed, failedInside, hasEnded } = await drive(child, runs, upstream, { decorator, runs, ports });
    if (hasEnded) return { crash: await stderr };
    const { rows } = await postgres.pool.query('select name from effects');
    const effects = [...rows.map(({ name }) => name), ...upstream.effects];
    const outcomes = runs.map(({ name }) => ({
      saidItFailed: failed.has(name),
      nestedCallSaidItFailed: failedInside.has(name),
      effects: effects
        .filter((each) => each.startsWith(`${name}/`))
        .map((each) => each.slice(name.length + 1)),
    }));
    return { outcomes };
  } finally {
    child.kill('SIGKILL');
    proxy.stop();
    upstream.stop();
  }
}
