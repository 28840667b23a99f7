import type { Address } from '../../../platform/src/internal.js';
import type { ProtectClientsSettings } from '../options/protection.options.js';

const DEFAULT_DATABASE_HOLD_MS = 3_000;
const DEFAULT_HTTP_HOLD_MS = 1_000;
const DEFAULT_FROZEN_AFTER_MS = 5_000;

/** What the rules go by. */
export interface Settings {
  readonly databaseHoldMs: number;
  readonly httpHoldMs: number;
  readonly frozenAfterMs: number;
  readonly except: readonly Address[];
  readonly resendStatuses: readonly number[];
}

/** The apps of a process share their clients, so of each setting the value that does least holds. */
export function mostCautious(apps: readonly ProtectClientsSettings[]): Settings {
  return {
    databaseHoldMs: Math.min(...apps.map(({ databaseHold = DEFAULT_DATABASE_HOLD_MS }) => databaseHold)),
    httpHoldMs: Math.min(...apps.map(({ httpHold = DEFAULT_HTTP_HOLD_MS }) => httpHold)),
    frozenAfterMs: Math.max(...apps.map(({ frozenAfter = DEFAULT_FROZEN_AFTER_MS }) => frozenAfter)),
    except: apps.flatMap(({ except = [] }) => except),
    resendStatuses: (apps[0]?.resendStatuses ?? []).filter((status) =>
      apps.every(({ resendStatuses }) => resendStatuses?.includes(status)),
    ),
  };
}
