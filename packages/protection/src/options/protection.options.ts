import * as z from 'zod/mini';
import {
  addressPatternsWithoutRanges,
  duration,
  limit,
  type Numeric,
  option,
  settingsObject,
  toBoolean,
  toWholeNumber,
} from '../../../options/src/internal.js';
import { type Duration, isObject } from '../../../platform/src/internal.js';

/** The object form of `protectClients`. */
export interface ProtectClientsOptions {
  /** How long after an outage began a connection to PostgreSQL or MySQL is still tried again. Default `'3s'`. */
  readonly databaseHold?: Duration;
  /** The same for HTTP. Default `'1s'`. */
  readonly httpHold?: Duration;
  /** How long a read waits for a server that answers no probe, or `false` for no limit. Default `'5s'`. */
  readonly frozenAfter?: Duration | false;
  /** Addresses that are left alone, such as `'db.internal:5432'` or `'*.stripe.com'`. Default: none. */
  readonly except?: readonly string[] | string;
  /** Statuses after which a GET or HEAD is sent again, such as `[502, 503]`. Default: none. */
  readonly resendStatuses?: readonly Numeric[] | string;
}

const statusList = option('use statuses from 400 to 599, such as [502, 503]', (input) => {
  const listed: unknown[] = typeof input === 'string' ? input.split(',') : [input].flat();
  const statuses = listed.map((each) => toWholeNumber(each, 400, 599));
  return statuses.every((status) => status !== undefined) ? statuses : undefined;
});

const objectForm = settingsObject({
  databaseHold: duration,
  httpHold: duration,
  frozenAfter: limit,
  except: addressPatternsWithoutRanges,
  resendStatuses: statusList,
});

export type ProtectClientsSettings = z.output<typeof objectForm>;

const anyForm = option('use true, false or an object of options', (input) =>
  isObject(input) ? input : toBoolean(input),
);

/** `true` is an empty object, and `false` is no option at all. */
export const protectClientsSchema = z.pipe(
  z.pipe(
    anyForm,
    z.transform((form): object | undefined => (form === true ? {} : form || undefined)),
  ),
  z.optional(objectForm),
);
