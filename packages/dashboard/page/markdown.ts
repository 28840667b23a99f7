// An incident as Markdown, for a post-mortem.
import type { Incident, Leftover } from '../src/api/incidents.js';
import { count } from './format.js';
import { LEFTOVER_TEXTS, leftText, lengthOf, savedText, unlistedIn, worstFirst } from './incident-text.js';
import { shareableLinkTo } from './url.js';

const utc = (at: number): string => `${new Date(at).toISOString().slice(0, 19).replace('T', ' ')} UTC`;

/** Inside a code span nothing is markup, a link or a mention. Its fence is longer than any run of backticks in it. */
function code(text: string): string {
  const line = text.replaceAll(/[\s\p{Cc}]+/gu, ' ').trim() || '–';
  const longestRun = Math.max(0, ...(line.match(/`+/g) ?? []).map((run) => run.length));
  const [fence, padding] = ['`'.repeat(longestRun + 1), longestRun > 0 ? ' ' : ''];
  return fence + padding + line + padding + fence;
}

function leftoverLine({ kind, operation, step, requestId, ticket }: Leftover): string {
  const id = ticket ?? requestId;
  const parts = [
    code(operation),
    step && `step ${code(step)}`,
    requestId && `request ${code(requestId)}`,
    ticket && `ticket ${code(ticket)}`,
  ];
  const link = id ? ` ([open](<${shareableLinkTo(id)}>))` : '';
  return `- [ ] ${LEFTOVER_TEXTS[kind].label}: ${parts.filter(Boolean).join(', ')}${link}`;
}

export function markdownOf(incident: Incident, now: number): string {
  const { dependency, address, startedAt, endedAt, cause, failedRequests } = incident;
  const unlisted = unlistedIn(incident);
  const leftovers = [
    ...worstFirst(incident).map(leftoverLine),
    ...(unlisted > 0 ? [`- [ ] ${count(unlisted)} more, not listed`] : []),
  ];
  return [
    `## Outage of ${code(dependency)}`,
    '',
    ...(address && address !== dependency ? [`- **Address:** ${code(address)}`] : []),
    `- **Start:** ${utc(startedAt)}`,
    `- **End:** ${endedAt === undefined ? `not over at ${utc(now)}` : utc(endedAt)}, after ${lengthOf(incident, now)}`,
    `- **Cause:** ${code(cause)}`,
    `- **Requests that got a 5xx:** ${count(failedRequests)}`,
    `- **Requests saved:** ${savedText(incident) || 'none'}`,
    `- **Left at ${utc(now)}:** ${leftText([incident]) || 'nothing'}`,
    ...(leftovers.length > 0 ? ['', '### Left to mend', '', ...leftovers] : []),
    '',
  ].join('\n');
}
