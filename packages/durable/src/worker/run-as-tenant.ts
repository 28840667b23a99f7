import { currentScope, currentTenant, runInScope, type Runtime } from '../../../core/src/internal.js';
import { cleanMessageOf } from '../../../errors/src/internal.js';
import { startTimer } from '../../../platform/src/internal.js';
import { runInRootContext } from '../outbox/root-context.js';
import type { AppServices } from '../steps/app-services.js';
import type { StoredJob } from '../store/stored-job.js';

/** How long `runAs` may take before it calls the work, as when it opens the tenant's database. */
const ENTER_WITHIN_MS = 30_000;

/** The work has not run, and `problem` says why. */
export interface TenantRefusal {
  readonly problem: string;
}

/** Runs the work at most once, and only where the app's `current` gives this tenant. Settles as the work does. */
export function runAsTenant<Result>(
  { runtime, reporter }: AppServices,
  tenant: string,
  work: () => Promise<Result>,
): Promise<Result | TenantRefusal> {
  const options = runtime.settings.tenant;
  if (!options)
    return Promise.resolve({ problem: 'The job has a tenant, and this app has no tenant option' });
  const scope = currentScope();

  return new Promise((resolve) => {
    let outcome: Promise<Result | TenantRefusal> | undefined;
    let hasStarted = false;
    const settleOnce = (decide: () => Promise<Result | TenantRefusal>): Promise<unknown> => {
      cancelTimer();
      if (!outcome) resolve((outcome = decide()));
      // The worker handles a rejection, and `runAs` may not await what it is given.
      return outcome.catch(() => undefined);
    };
    const refuse = (problem: string): unknown =>
      settleOnce(async () => ({ problem: `tenant.runAs ${problem}` }));
    const cancelTimer = startTimer(ENTER_WITHIN_MS, () => refuse('did not call its work within 30 s'), false);

    const start = async (): Promise<Result | TenantRefusal> => {
      const problem = whyNotEntered(runtime, tenant);
      if (problem) return { problem };
      hasStarted = true;
      // `runAs` may call back from another async context.
      return runInScope(scope, work);
    };
    const enter = async (): Promise<unknown> => options.runAs(tenant, () => settleOnce(start));
    enter().catch((error: unknown) => {
      if (hasStarted) reporter.alert(error, 'tenant.runAs, after its job had started,');
      else refuse(`threw: ${cleanMessageOf(error)}`);
    });
  });
}

/** A worker may have been started or woken by a tenant's code, whose context the work must not inherit. */
export function runAsNoTenant<Result>(
  { runtime }: AppServices,
  work: () => Promise<Result>,
): Promise<Result> {
  if (!runtime.settings.tenant) return work();
  const scope = currentScope();
  return runInRootContext(() => runInScope(scope, work));
}

/** True if code that has run since the job began has switched its tenant, in a context that all its steps share. */
export function hasLeftTenant({ runtime }: AppServices, { tenant }: StoredJob): boolean {
  return typeof tenant === 'string' && whyNotEntered(runtime, tenant) !== undefined;
}

function whyNotEntered(runtime: Runtime, tenant: string): string | undefined {
  try {
    if (currentTenant(runtime) === tenant) return undefined;
    return "Inside tenant.runAs, tenant.current does not give the job's tenant";
  } catch (error) {
    return cleanMessageOf(error);
  }
}
