import { markdownTable } from '../../platform/src/internal.js';
import type { Fault } from './fault-injector.js';
import type { RehearsalRule } from './rehearse.options.js';

const PLACES_SHOWN = 3;

/** What became of the scenario under one fault at one step. */
export interface RehearsalRow {
  /** Such as `'SELECT orders (postgres localhost:5432)'`. */
  readonly step: string;
  /** The `file:line` in the app that makes the call. */
  readonly place: string | undefined;
  readonly fault: Fault;
  /** Such as `'503 SERVICE_UNAVAILABLE'`, `'no answer'` or `'not rehearsed: …'`. */
  readonly got: string;
  /** The retries that were made or withheld, and why, any fallback, and what `protectClients` did. */
  readonly policies: string;
  /** The writes that had taken effect, if the scenario failed. */
  readonly stood: readonly string[];
}

/** A problem under one fault at one step. */
export interface RehearsalOccurrence {
  readonly step: string;
  readonly place: string | undefined;
  readonly fault: Fault;
  readonly message: string;
}

/** One cause to mend. Its step, place, fault and message are those of the occurrence that shows it best. */
export interface RehearsalFinding extends RehearsalOccurrence {
  readonly rule: RehearsalRule;
  /** Each run that showed it. */
  readonly occurrences: readonly RehearsalOccurrence[];
}

/** What `rehearse` returns. */
export class RehearsalReport {
  constructor(
    readonly rows: readonly RehearsalRow[],
    /** One for each cause, the most harmful first. */
    readonly findings: readonly RehearsalFinding[],
    /** The runs that `check` could not judge, because they began on data that an earlier run had broken. */
    readonly uncheckedRuns: number,
  ) {}

  /** Formats the report as tables, for a pull request. The findings come last, so a terminal shows them. */
  toMarkdown(): string {
    const rows = this.rows.map((row) => [
      row.fault === 'down' ? stepWithPlace(row) : '',
      row.fault,
      row.got,
      row.policies,
      summarize(row.stood),
    ]);
    const findings = this.findings.map((finding) => [
      finding.rule,
      stepWithPlace(finding),
      finding.fault,
      finding.message + otherSteps(finding),
    ]);
    return `${[
      markdownTable(['Step', 'Fault', 'The caller got', 'Policies', 'Left done'], rows),
      findings.length > 0
        ? markdownTable(['Finding', 'Step', 'Fault', 'What happened'], findings)
        : 'No findings.',
      ...(this.uncheckedRuns > 0
        ? [
            `${this.uncheckedRuns} runs began on broken data, and were not checked. Put the data back in beforeEach.`,
          ]
        : []),
    ].join('\n\n')}\n`;
  }
}

export const stepWithPlace = ({ step, place }: Pick<RehearsalRow, 'step' | 'place'>): string =>
  place === undefined ? step : `${step} at ${place}`;

/** Lists each write once, with its count. */
function summarize(writes: readonly string[]): string {
  return [...new Set(writes)]
    .map((write) => {
      const times = writes.filter((each) => each === write).length;
      return times > 1 ? `${write} (${times} times)` : write;
    })
    .join(', ');
}

function otherSteps(finding: RehearsalFinding): string {
  const others = new Set(finding.occurrences.map(({ step, place }) => place ?? step));
  others.delete(finding.place ?? finding.step);
  if (others.size === 0) return '';
  const more = others.size > PLACES_SHOWN ? ` and ${others.size - PLACES_SHOWN} more` : '';
  const fullStop = /[.!?…]$/.test(finding.message) ? '' : '.';
  return `${fullStop} Also at ${[...others].slice(0, PLACES_SHOWN).join(', ')}${more}.`;
}
