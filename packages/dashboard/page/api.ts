import type { Action, ActionResult, DashboardData, Resolution } from '../src/api/payload.js';
import type { Attempt, View } from './view.js';

const TIMEOUT_MS = 5_000;

type Query = readonly (readonly [name: string, value: string | number])[];

/** Empty if there was no response. */
interface Result<Body> {
  /** That of an error response may be the app's own, or a proxy's. */
  readonly body?: Partial<Body> | undefined;
  readonly status?: number;
  /** The guard did not let the request in. */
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
    const { status, type } = response;
    const body = (await response.json().catch(() => undefined)) as Partial<Body> | undefined;
    return { body, status, isRefused: status === 401 || status === 403 || type === 'opaqueredirect' };
  } catch {
    return {};
  }
}

export async function fetchData({
  search,
  dependency,
  page,
  revision,
  followed,
}: View): Promise<{ data?: DashboardData; isRefused?: boolean | undefined }> {
  const tickets = [...followed.keys()].map((ticket) => ['follow', ticket] as const);
  const query = [...Object.entries({ search, dependency, page, revision }), ...tickets];
  const { body, status, isRefused } = await request<DashboardData>('data', query);
  return status === 200 && body ? { data: body as DashboardData } : { isRefused };
}

export async function postAction(
  action: Action,
  id: string,
  letter?: Resolution,
): Promise<Pick<Attempt, 'outcome' | 'reason'>> {
  const hasBody = action === 'resolve';
  const query = Object.entries({ action, id, diedAt: letter?.diedAt ?? '' });
  const { body, status, isRefused } = await request<ActionResult>('act', query, {
    method: 'POST',
    headers: { 'x-breakwater-action': '1', ...(hasBody && { 'content-type': 'application/json' }) },
    body: hasBody ? JSON.stringify(letter) : undefined,
  });
  if (body?.outcome) return { outcome: body.outcome, reason: body.reason };
  if (isRefused) return { outcome: 'refused', reason: 'Nothing was done. Sign in again.' };
  if (status === undefined) return { outcome: 'unknown', reason: 'The app did not answer.' };
  // The answer of a proxy, of the app's own middleware, or of a process of an earlier version.
  const outcome = status < 300 ? 'done' : status < 500 ? 'refused' : 'unknown';
  return { outcome, reason: `The app answered ${status}.` };
}
