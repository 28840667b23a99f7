import { callback, settingsWith } from '../../../options/src/internal.js';

/** How the app keeps its current tenant, so that jobs run as that tenant and nothing is shared between two. */
export interface TenantOptions {
  /** Gives the id of the current tenant, of up to 200 characters, or nothing if there is none. */
  readonly current: () => string | null | undefined;
  /** Calls `work` so that `current` gives this tenant inside it. It may be async. */
  readonly runAs: (tenant: string, work: () => Promise<unknown>) => unknown;
}

export const tenantSchema = settingsWith(
  { current: callback<TenantOptions['current']>(), runAs: callback<TenantOptions['runAs']>() },
  {},
);
