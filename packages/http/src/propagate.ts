import { Propagation } from '../../core/src/internal.js';

/** The headers that `propagate` gave a request. */
export interface Propagated {
  /** Removes these headers if a redirect has led to a host outside `to`. */
  confine(origin: string, headers: Readonly<Record<string, unknown>>): Readonly<Record<string, unknown>>;
}

/** Adds the request id and the time that is left, if the host is one of the app's own. */
export function propagate(headers: Headers, url: URL, limitMs: number): Propagated | undefined {
  const reach = Propagation.currentAllowlist();
  if (!reach?.reaches(url.origin)) return undefined;
  const added = new Map(Object.entries(Propagation.headers(limitMs)).filter(([name]) => !headers.has(name)));
  for (const [name, value] of added) headers.set(name, value);
  return {
    confine: (origin, all) =>
      reach.reaches(origin)
        ? all
        : Object.fromEntries(Object.entries(all).filter(([name]) => !added.has(name))),
  };
}
