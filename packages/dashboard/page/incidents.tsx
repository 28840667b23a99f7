import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Incident, Leftover } from '../src/api/payload.js';
import { clock, count, dayAndClock, plural } from './format.js';
import {
  countLeft,
  lengthOf,
  LEFTOVER_TEXTS,
  leftText,
  savedText,
  statusOf,
  sum,
  unlistedIn,
  worstFirst,
} from './incident-text.js';
import { markdownOf } from './markdown.js';
import { SearchLink } from './search-link.js';
import { Timeline } from './timeline.js';
import type { SectionProps } from './view.js';

const INCIDENTS_AT_FIRST = 2;
const OPEN_INCIDENTS_AT_FIRST = 6;
const LEFTOVERS_AT_FIRST = 3;
const COPIED_FOR_MS = 2_000;

type IncidentProps = Pick<SectionProps, 'search'> & { readonly incident: Incident; readonly now: number };

const isOpen = (incident: Incident): boolean => incident.endedAt === undefined || countLeft(incident) > 0;

function LeftoverItem({ leftover, search }: Pick<SectionProps, 'search'> & { leftover: Leftover }): VNode {
  const { kind, operation, step, requestId, ticket } = leftover;
  const { label, tone } = LEFTOVER_TEXTS[kind];
  return (
    <li>
      <span class={`badge ${tone}`}>{label}</span> {operation}
      {step && `, step ${step}`} {ticket && <SearchLink label="ticket" id={ticket} search={search} />}{' '}
      {requestId && <SearchLink label="request" id={requestId} search={search} />}
    </li>
  );
}

function Leftovers({ incident, search }: Omit<IncidentProps, 'now'>): VNode {
  const items = worstFirst(incident).map((leftover) => (
    <LeftoverItem key={JSON.stringify(leftover)} leftover={leftover} search={search} />
  ));
  const first = items.slice(0, LEFTOVERS_AT_FIRST);
  const [more, unlisted] = [countLeft(incident) - first.length, unlistedIn(incident)];
  return (
    <div class="leftovers">
      <ul>{first}</ul>
      {more > 0 && (
        <details>
          <summary>{count(more)} more</summary>
          <ul class="scroll">{items.slice(first.length)}</ul>
          {unlisted > 0 && <p class="muted">{count(unlisted)} of them are counted, but not listed.</p>}
        </details>
      )}
    </div>
  );
}

/** A note with one part begins with the figure itself, which is not said twice. */
const Figure = ({ label, value, note }: { label: string; value: number; note: string }): VNode => (
  <div>
    <dt>{label}</dt>
    <dd>
      {count(value)} <span class="muted">{note.replace(new RegExp(`^${count(value)} `), '')}</span>
    </dd>
  </div>
);

function IncidentItem({ incident, now, search }: IncidentProps): VNode {
  const { dependency, address, startedAt, endedAt, cause, failedRequests, saved } = incident;
  const [isCopied, setCopied] = useState(false);
  const [textToCopy, setTextToCopy] = useState<string>();
  async function copy(): Promise<void> {
    const markdown = markdownOf(incident, now);
    try {
      await navigator.clipboard.writeText(markdown);
      setCopied(true);
      setTimeout(() => setCopied(false), COPIED_FOR_MS);
    } catch {
      // A page that is served over plain HTTP has no clipboard.
      setTextToCopy(markdown);
    }
  }

  const left = countLeft(incident);
  const [tone, state] = statusOf(incident);
  return (
    <article class={`incident ${tone}`} tabIndex={-1} aria-label={`Outage of ${dependency}`}>
      <div class="heading">
        <div>
          <h3>{dependency}</h3> <span class="badge">{state}</span>
          <p class="muted">
            {dayAndClock(startedAt, now)} to {endedAt === undefined ? 'now' : clock(endedAt)} ·{' '}
            {lengthOf(incident, now)}
            {address && address !== dependency && ` · ${address}`}
          </p>
        </div>
        <button class="copy" aria-live="polite" onClick={() => void copy()}>
          {isCopied ? 'Copied' : 'Copy as Markdown'}
        </button>
      </div>
      {textToCopy && (
        <label class="muted">
          The browser gives this page no clipboard. Copy it from here:
          <textarea readOnly rows={6} value={textToCopy} onFocus={(event) => event.currentTarget.select()} />
        </label>
      )}
      <p class="cause">{cause}</p>
      <dl>
        <Figure label="Got a 5xx" value={failedRequests} note="" />
        <Figure label="Saved" value={sum(Object.values(saved))} note={savedText(incident)} />
        <Figure label="Left to mend" value={left} note={leftText([incident])} />
      </dl>
      {left > 0 && <Leftovers incident={incident} search={search} />}
    </article>
  );
}

export function Incidents({ data, view, change, search }: SectionProps): VNode {
  const { rows, isAway, now = Date.now() } = data.incidents ?? {};
  const all = rows ?? [];
  const first = new Set([
    ...all.slice(0, INCIDENTS_AT_FIRST),
    ...all.filter(isOpen).slice(0, OPEN_INCIDENTS_AT_FIRST),
  ]);
  const failed = sum(all.map(({ failedRequests }) => failedRequests));
  const total =
    all.length === 0
      ? 'None in the last 24 hours.'
      : `${plural(all.length, 'outage')} in the last 24 hours · ${plural(failed, 'request')} got a 5xx`;
  return (
    <section id="incidents" class="panel" tabIndex={-1}>
      <div class="heading">
        <h2>Incidents</h2>
        <p class="muted">{rows ? total : isAway ? 'They could not be read.' : 'Reading…'}</p>
      </div>
      {all.length > 0 && <Timeline incidents={all} now={now} />}
      <div class="incident-list">
        {(view.showsAllIncidents ? all : all.filter((incident) => first.has(incident))).map((incident) => (
          <IncidentItem key={incident.id} incident={incident} now={now} search={search} />
        ))}
      </div>
      {all.length > first.size && (
        <button id="show-incidents" onClick={() => change({ showsAllIncidents: !view.showsAllIncidents })}>
          {view.showsAllIncidents ? 'Show fewer' : `Show all ${all.length} incidents`}
        </button>
      )}
    </section>
  );
}
