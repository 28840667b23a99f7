const MAX_TEXT_LENGTH = 200;
const MAX_FOLLOWED = 10;
const LABELLED_ID =
  /(?:request[\s_-]?id|ticket)["'\\]*(?:\s*[:=]\s*|\s+(?:(?:is|was):?\s+)?)["'`“‘\\]*([^\s"'`”’\\,;&\]}]+)/i;
const PUNCTUATION = /^[\s"'`“”‘’[(<]+|[\s"'`“”‘’\])>,.;:!?]+$/g;

/** What the operator has asked to see. */
export interface PageQuery {
  /** A request id or a ticket, or part of one. */
  readonly search: string;
  /** The search as it was typed, since a ticket may itself look like a label or end with a full stop. */
  readonly verbatim: string;
  readonly dependency: string;
  /** The page of dead letters, from 0. */
  readonly page: number;
  /** The tickets that were replayed, resolved or discarded on this page. */
  readonly followed: readonly string[];
  /** Changes with each action, so that no process responds from an older cache entry. */
  readonly revision: string;
}

export const textOf = (value: unknown): string => (typeof value === 'string' ? value.trim() : '');

export function pageQueryOf(query: Record<string, unknown>): PageQuery {
  // An id is often pasted with the JSON or log line around it.
  const pasted = textOf(query.search).slice(0, 2_000);
  return {
    search: (LABELLED_ID.exec(pasted)?.[1] ?? pasted).replaceAll(PUNCTUATION, '').slice(0, MAX_TEXT_LENGTH),
    verbatim: pasted,
    dependency: textOf(query.dependency).slice(0, MAX_TEXT_LENGTH),
    page: /^\d{1,6}$/.test(textOf(query.page)) ? Number(query.page) : 0,
    followed: [query.follow]
      .flat()
      .filter((ticket) => typeof ticket === 'string')
      .slice(0, MAX_FOLLOWED),
    revision: textOf(query.revision).slice(0, MAX_TEXT_LENGTH),
  };
}
