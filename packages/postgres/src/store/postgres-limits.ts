import type { LimitRequest, Store } from '../../../core/src/index.js';
import type { Database } from '../connection/database.js';
import { Batcher } from './batcher.js';
import { digestOf } from '../connection/digest.js';

const TAKE = `select case when algorithm = 'token-bucket' then breakwater.take_from_bucket(key, requests)
  else breakwater.take_from_window(key, requests) end as decisions
  from json_to_recordset($1) as (key text, algorithm text, requests json)`;

/** With `returned`, it gives that place back. */
type Request = LimitRequest & { readonly returned?: number };

/** A refusal has only `waitMs`. */
interface Decision {
  readonly place?: number;
  readonly waitMs?: number;
  readonly remaining?: number;
  readonly resetMs?: number;
}

export function postgresLimits(database: Database, prefix: string): Store['take'] {
  const batcher = new Batcher<Request, Decision>(async (requests) => {
    const byKey = new Map<string, Request[]>();
    for (const request of requests) {
      const key = digestOf(prefix, request.rate.algorithm, request.id, request.key);
      if (!byKey.get(key)?.push(request)) byKey.set(key, [request]);
    }
    // Every process locks its keys in this order, so no two can deadlock.
    const groups = [...byKey].toSorted(([a], [b]) => (a < b ? -1 : 1));
    const rows = await database.query<{ decisions: Decision[] }>(TAKE, [JSON.stringify(groups.map(toRow))]);
    const decisions = rows.flatMap((row) => row.decisions);
    const sent = groups.flatMap(([, group]) => group);
    const byRequest = new Map(sent.map((request, index) => [request, decisions[index]!]));
    return requests.map((request) => byRequest.get(request)!);
  });

  return async (request) => {
    const { place, waitMs = 0, remaining = 0, resetMs = waitMs } = await batcher.add({ ...request });
    const granted = place !== undefined;
    const giveBack = async (): Promise<unknown> => granted && batcher.add({ ...request, returned: place });
    return { granted, waitMs, remaining, resetMs, giveBack };
  };
}

function toRow([key, requests]: [string, Request[]]): object {
  return {
    key,
    algorithm: requests[0]!.rate.algorithm,
    requests: requests.map(({ rate: { limit, per, burst }, cost, ahead, returned }) => ({
      calls: limit,
      per,
      burst,
      cost,
      ahead,
      returned,
    })),
  };
}
