// The read-only sections of the page.
import type { VNode } from 'preact';
import type {
  AuditCheck,
  AuditFinding,
  DashboardData,
  ProtectionAction,
  SystemRow,
} from '../src/api/payload.js';
import { count, duration, protectionText, shortList } from './format.js';
import { Table } from './table.js';

export function Processes({ processes, gone }: DashboardData): VNode | null {
  if (processes.length + gone.length === 1) return null;
  return (
    <section class="panel">
      <h2>Processes</h2>
      <ul id="processes">
        {gone.map(({ id, name, ageMs }) => (
          <li key={id} class="badge warn">
            {name} gone for {duration(ageMs)}
          </li>
        ))}
        {processes.map(({ id, name, isFailing, isRecorded }) => (
          <li key={id} class={`badge ${isFailing ? 'bad' : 'good'}`}>
            {name}
            {isFailing && ' failing'}
            {!isRecorded && ' (circuits only)'}
          </li>
        ))}
      </ul>
    </section>
  );
}

export function Consumers({ consumers }: DashboardData): VNode | null {
  if (consumers.length === 0) return null;
  return (
    <section class="panel">
      <h2>Consumers</h2>
      <Table id="consumers" label="Consumers" headings={['Event', 'Held now', 'Retries', 'Dead letters']}>
        {consumers.map(({ name, held, retried, dead, stopped }) => (
          <tr key={name}>
            {stopped ? (
              <td>
                {name} <span class="badge bad">stopped</span>
                <p class="muted">{stopped}</p>
              </td>
            ) : (
              <td>{name}</td>
            )}
            <td data-label="Held now">{count(held)}</td>
            <td data-label="Retries">{count(retried)}</td>
            <td data-label="Dead letters">{count(dead)}</td>
          </tr>
        ))}
      </Table>
    </section>
  );
}

const CAUSES_OF_WAITING = [
  ['worker', 'A free worker'],
  ['time', 'Their start, next try, turn under a rate limit, or callback'],
  ['key', 'Other jobs of their key'],
  ['limit', "Their tool's concurrency"],
  ['dead-letter', 'A dead letter before them'],
] as const;

export function WaitingJobs({ deadLetters }: DashboardData): VNode | null {
  const waiting = deadLetters?.waiting;
  const causes = CAUSES_OF_WAITING.filter(([cause]) => waiting?.[cause]);
  if (!waiting || causes.length === 0) return null;
  return (
    <section class="panel">
      <h2>Waiting jobs</h2>
      <Table id="waiting" label="Waiting jobs" headings={['Waiting for', 'Jobs']}>
        {causes.map(([cause, text]) => (
          <tr key={cause}>
            <td>{text}</td>
            <td>{count(waiting[cause])}</td>
          </tr>
        ))}
      </Table>
    </section>
  );
}

function Protection({ protection }: SystemRow): VNode {
  const counts = Object.entries(protection ?? {}) as [ProtectionAction, number][];
  const texts = counts
    .filter(([, times]) => times > 0)
    .map(([action, times]) => protectionText(action, times));
  return (
    <td data-label="protectClients">{protection ? texts.join(', ') || 'nothing yet' : 'not covered'}</td>
  );
}

function UnguardedCalls({ isProtected, hasOwnTimeout, unguardedAt }: SystemRow): VNode {
  if (isProtected) return <span class="badge good">protected</span>;
  return (
    <>
      <span class={`badge ${hasOwnTimeout ? 'idle' : 'warn'}`}>
        {hasOwnTimeout ? "driver's timeout" : 'no guard'}
      </span>
      {unguardedAt.map((place) => (
        <p class="muted">{place}</p>
      ))}
    </>
  );
}

export function Systems({ systems }: DashboardData): VNode {
  const headings = ['System', 'Calls', 'Errors', 'Mean', 'Guarded by', 'Other calls'];
  const hasProtection = systems.some(({ protection }) => protection);
  if (hasProtection) headings.push('protectClients');
  return (
    <section class="panel">
      <h2>What the app calls</h2>
      <Table id="systems" label="What the app calls" headings={headings} whenEmpty="None yet.">
        {systems.map((system) => (
          <tr key={system.name}>
            <td>{system.name}</td>
            <td data-label="Calls">{count(system.calls)}</td>
            <td data-label="Errors">{count(system.errors)}</td>
            <td data-label="Mean">{system.meanMs === undefined ? '–' : duration(system.meanMs)}</td>
            <td data-label="Guarded by">{system.guardedBy.join(', ') || '–'}</td>
            <td data-label="Other calls">{system.isUnguarded ? <UnguardedCalls {...system} /> : '–'}</td>
            {hasProtection && <Protection {...system} />}
          </tr>
        ))}
      </Table>
    </section>
  );
}

function Check({ title, status, note, findings }: AuditCheck & { findings: AuditFinding[] }): VNode {
  const tone = status === 'passed' ? 'good' : status === 'failed' ? 'bad' : 'idle';
  // Each fix is shown once, with all the places that need it.
  const fixes = [...new Set(findings.map(({ message }) => message))].map((fix) => {
    const places = findings
      .filter(({ message }) => message === fix)
      .flatMap(({ operation, operations }) => operations ?? operation);
    return (
      <p class="muted">
        <b title={places.join(', ')}>{shortList(places)}: </b>
        {fix}
      </p>
    );
  });
  return (
    <li>
      <span class={`badge ${tone}`}>{status.replace('-', ' ')}</span>
      <span>{title}</span>
      {note && <p class="muted">{note}</p>}
      {fixes}
    </li>
  );
}

export function Audit({ audit: { checks, findings } }: DashboardData): VNode {
  return (
    <section class="panel">
      <h2>Audit</h2>
      <ul id="audit">
        {checks.map((check) => (
          <Check {...check} findings={findings.filter(({ rule }) => rule === check.rule)} />
        ))}
      </ul>
    </section>
  );
}
