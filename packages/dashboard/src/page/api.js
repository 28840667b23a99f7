const PATIENCE_MS = 5_000;

/** Gives the answer's `body`, or else its `status` if there was one, and whether the guard refused. */
async function ask(path, query, init) {
  // The page's own query goes along, for a guard that reads a token from it.
  const url = new URL(location.href);
  for (const [name] of query) url.searchParams.delete(name);
  for (const [name, value] of query) url.searchParams.append(name, value);
  const target = `${url.pathname.replace(/\/$/, '')}/${path}${url.search}`;
  try {
    // A guard may send us to a sign-in page.
    const response = await fetch(target, {
      ...init,
      redirect: 'manual',
      signal: AbortSignal.timeout(PATIENCE_MS),
    });
    const { ok, status, type } = response;
    if (ok) return { body: await response.json() };
    return { status, isRefused: status === 401 || status === 403 || type === 'opaqueredirect' };
  } catch {
    return {};
  }
}

export function readState({ search, dependency, page, revision, followed }) {
  const tickets = [...followed.keys()].map((ticket) => ['follow', ticket]);
  return ask('data', [...Object.entries({ search, dependency, page, revision }), ...tickets]);
}

export function postAction(action, id) {
  return ask('act', Object.entries({ action, id }), {
    method: 'POST',
    headers: { 'x-breakwater-action': '1' },
  });
}
