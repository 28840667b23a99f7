import { ProgrammingException } from '../../../errors/src/index.js';
import { cleanMessageOf } from '../../../errors/src/internal.js';
import type { Runtime } from './runtime.js';

const MAX_TENANT_LENGTH = 200;

/**
 * Whose something is. `null` is nobody's, in an app that has tenants. `undefined` means that the app has no `tenant`
 * option, and so marks what was stored before that was set.
 */
export type Tenant = string | null | undefined;

/** Asks the app. Throws if its function fails, since work with an unknown owner must be neither stored nor shared. */
export function currentTenant({ settings: { tenant: options } }: Runtime): Tenant {
  if (!options) return undefined;
  let tenant: unknown;
  try {
    tenant = options.current();
  } catch (cause) {
    throw new ProgrammingException(`tenant.current threw: ${cleanMessageOf(cause)}`, { cause });
  }
  if (tenant === undefined || tenant === null || tenant === '') return null;
  if (typeof tenant === 'string' && tenant.length <= MAX_TENANT_LENGTH) return tenant;
  // Nobody else would hear of its rejection.
  if (tenant instanceof Promise) tenant.catch(() => undefined);
  throw new ProgrammingException(`tenant.current returned ${problemWith(tenant)}.`);
}

function problemWith(tenant: unknown): string {
  if (typeof tenant === 'string') return `${tenant.length} characters; an id may have ${MAX_TENANT_LENGTH}`;
  if (tenant instanceof Promise) return "a promise; it must return the tenant's id synchronously";
  return `a value of type ${typeof tenant}; return the tenant's id as a string, and convert it back in runAs`;
}

/** Keeps the current tenant's key apart from the same key of any other. */
export function keyWithinTenant(runtime: Runtime, key: string | undefined): string | undefined {
  return key === undefined || !runtime.settings.tenant ? key : JSON.stringify([currentTenant(runtime), key]);
}
