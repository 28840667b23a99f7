const MAX_TEXT_LENGTH = 200;
const MAX_FOLLOWED = 10;
const LABELLED_ID = /(?:request[_-]?id|ticket)["'\\]*\s*[:=]\s*["'\\]*([^\s"'\\,;&\]}]+)/i;
const QUOTES = /^[\s"'`“”‘’[]+|[\s"'`“”‘’\],]+$/g;

/** What the operator has asked to see. */
export interface PageQuery {
  /** A request id or a ticket, or part of one. */
  readonly search: string;
  readonly dependency: string;
  /** The page of dead letters, from 0. */
  readonly page: number;
  /** The tickets that were replayed or discarded on this page. */
  readonly followed: readonly string[];
  /** Changes with each action, so that no process responds from an older cache entry. */
  readonly revision: string;
}

export const textOf = (value: unknown): string => (typeof value === 'string' ? value.trim() : '');

export function pageQueryOf(query: Record<string, unknown>): PageQuery {
  // An id is often pasted with the JSON or log line around it.
  const pasted = textOf(query.search).slice(0, 2_000);
  return {
    search: (LABELLED_ID.exec(pasted)?.[1] ?? pasted.replaceAll(QUOTES, '')).slice(0, MAX_TEXT_LENGTH),
    dependency: textOf(query.dependency).slice(0, MAX_TEXT_LENGTH),
    page: /^\d{1,6}$/.test(textOf(query.page)) ? Number(query.page) : 0,
    followed: [query.follow]
      .flat()
      .filter((ticket) => typeof ticket === 'string')
      .slice(0, MAX_FOLLOWED),
    revision: textOf(query.revision).slice(0, MAX_TEXT_LENGTH),
  };
}
