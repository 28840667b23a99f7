import type { INestApplicationContext } from '@nestjs/common';
import { ConfigurationError } from '../../core/src/index.js';
import { Retries, Runtime } from '../../core/src/internal.js';
import { isLoopback } from '../../ledger/src/internal.js';
import { FeatureHost } from '../../nest/src/internal.js';
import { formatAddress, splitAddress } from '../../platform/src/internal.js';
import { protectionFeature } from '../../protection/src/internal.js';
import { CallTracer } from './call-tracer.js';
import { holdClosedPort } from './closed-port.js';
import { catchCrashes, type Crash } from './crashes.js';
import { FaultInjector } from './fault-injector.js';
import type { RehearsalReport } from './rehearsal-report.js';
import { Rehearsal } from './rehearsal.js';
import { type RehearseOptions, rehearseSettings } from './rehearse.options.js';

let isRehearsing = false;

/**
 * Runs the scenario to learn which calls it makes. Then it runs it again for each of those and each fault: the
 * dependency is down, it hangs, or its response is lost. It repeats real writes, so use it on test data.
 */
export async function rehearse(
  app: Pick<INestApplicationContext, 'get'>,
  scenario: () => unknown,
  options: RehearseOptions = {},
): Promise<RehearsalReport> {
  const settings = rehearseSettings(options);
  if (typeof scenario !== 'function')
    throw new ConfigurationError(
      'rehearse: the scenario is no function; pass one that makes the request anew, as in () => request(server).post(…).',
    );
  if (isRehearsing)
    throw new ConfigurationError(
      'rehearse: another rehearsal is running in this process; await one before the next.',
    );
  const runtime = app.get<Runtime>(Runtime);
  if (!runtime.watchers)
    throw new ConfigurationError(
      'rehearse: the app has watch: false, so no call is seen; remove that for this test.',
    );
  const protection = app.get<FeatureHost>(FeatureHost).find(protectionFeature);
  const retries = runtime.stateOf(Retries);
  const [{ backoffScale }, crashes] = [retries, [] as Crash[]];
  const isAllowed = (address: string): boolean =>
    isLoopback(address) ||
    !address.includes(':') ||
    [address, formatAddress(splitAddress(address).host)].some((name) => settings.hosts?.includes(name));

  isRehearsing = true;
  const closed = await holdClosedPort();
  const injector = new FaultInjector(closed.port);
  const tracer = new CallTracer();
  const stopCatching = catchCrashes(crashes, (promise) => tracer.isLeftOver(promise));
  retries.backoffScale = 0;
  try {
    return await new Rehearsal(
      {
        runtime,
        protection,
        injector,
        tracer,
        scenario,
        crashes,
        isAllowed,
        patienceMs: settings.patience ?? 5_000,
      },
      settings,
    ).run();
  } finally {
    injector.stop();
    tracer.stop();
    closed.release();
    stopCatching();
    runtime.reset();
    retries.backoffScale = backoffScale;
    isRehearsing = false;
  }
}
