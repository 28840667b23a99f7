// The search and the filter live in the page's URL, so that they survive a reload and can be sent to a colleague.
import type { View } from './view.js';

type Filters = Pick<View, 'search' | 'dependency'>;

export function filtersInUrl(): Filters {
  const query = new URLSearchParams(location.search);
  return { search: query.get('search') ?? '', dependency: query.get('dependency') ?? '' };
}

export function urlWith({ search, dependency }: Filters): string {
  const url = new URL(location.href);
  for (const [name, value] of Object.entries({ search, dependency })) {
    if (value) url.searchParams.set(name, value);
    else url.searchParams.delete(name);
  }
  return url.href;
}

/** Leaves out the page's own query, which may hold a token for the guard. */
export const shareableLinkTo = (search: string): string =>
  `${location.origin}${location.pathname}?${new URLSearchParams({ search }).toString()}`;
