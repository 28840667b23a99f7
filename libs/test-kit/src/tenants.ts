import { AsyncLocalStorage } from 'node:async_hooks';
import type { TenantOptions } from 'nestjs-breakwater';

const storage = new AsyncLocalStorage<string | undefined>();

/** Runs the work as this tenant, or as none. */
export const as = <Result>(id: string | undefined, work: () => Result): Result => storage.run(id, work);

/** The option for an app whose tenant is set with `as`. */
export const tenant: TenantOptions = { current: () => storage.getStore(), runAs: as };
