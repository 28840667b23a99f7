import type { Action, ActionResult, DashboardData, Resolution } from '../src/api/payload.js';
import type { View } from './view.js';

const TIMEOUT_MS = 5_000;

type Query = readonly (readonly [name: string, value: string | number])[];

/** Empty if there was no response. */
interface Result<Body> {
  readonly body?: Body;
  /** The status of an error response, and whether that came from the guard. */
  readonly status?: number;
  readonly isRefused?: boolean;
}

async function request<Body>(path: string, query: Query, init?: RequestInit): Promise<Result<Body>> {
  // The page's own query goes along, for a guard that reads a token from it.
  const url = new URL(location.href);
  for (const [name] of query) url.searchParams.delete(name);
  for (const [name, value] of query) url.searchParams.append(name, String(value));
  const target = `${url.pathname.replace(/\/$/, '')}/${path}${url.search}`;
  try {
    // A guard may redirect to a sign-in page.
    const response = await fetch(target, {
      ...init,
      redirect: 'manual',
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    const { ok, status, type } = response;
    if (ok) return { body: (await response.json()) as Body };
    return { status, isRefused: status === 401 || status === 403 || type === 'opaqueredirect' };
  } catch {
    return {};
  }
}

export function fetchData({
  search,
  dependency,
  page,
  revision,
  followed,
}: View): Promise<Result<DashboardData>> {
  const tickets = [...followed.keys()].map((ticket) => ['follow', ticket] as const);
  return request('data', [...Object.entries({ search, dependency, page, revision }), ...tickets]);
}

export function postAction(
  action: Action,
  id: string,
  resolution?: Resolution,
): Promise<Result<ActionResult>> {
  return request('act', Object.entries({ action, id }), {
    method: 'POST',
    headers: { 'x-breakwater-action': '1', ...(resolution && { 'content-type': 'application/json' }) },
    body: resolution && JSON.stringify(resolution),
  });
}
