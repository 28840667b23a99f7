import { markdownTable } from '../../platform/src/internal.js';
import type { Fault } from './fault-injector.js';
import type { RehearsalRule } from './rehearse.options.js';

/** What became of the scenario under one fault at one step. */
export interface RehearsalRow {
  readonly step: string;
  readonly fault: Fault;
  /** Such as `'503 SERVICE_UNAVAILABLE'`, `'no answer'` or `'not rehearsed: …'`. */
  readonly got: string;
  /** The retries that were made or withheld, and why, any fallback, and what `protectClients` did. */
  readonly policies: string;
  /** The writes that had taken effect, if the scenario failed. */
  readonly stood: readonly string[];
}

/** A problem that a fault revealed. */
export interface RehearsalFinding {
  readonly rule: RehearsalRule;
  readonly step: string;
  readonly fault: Fault;
  readonly message: string;
}

/** What `rehearse` returns. */
export class RehearsalReport {
  constructor(
    readonly rows: readonly RehearsalRow[],
    readonly findings: readonly RehearsalFinding[],
  ) {}

  /** Formats the report as tables, for a pull request. */
  toMarkdown(): string {
    const rows = this.rows.map(({ step, fault, got, policies, stood }) => [
      fault === 'down' ? step : '',
      fault,
      got,
      policies,
      stood.join(', '),
    ]);
    const findings = this.findings.map(({ rule, step, fault, message }) => [rule, step, fault, message]);
    return `${[
      markdownTable(['Step', 'Fault', 'The caller got', 'Policies', 'Left done'], rows),
      findings.length > 0
        ? markdownTable(['Finding', 'Step', 'Fault', 'What happened'], findings)
        : 'No findings.',
    ].join('\n\n')}\n`;
  }
}
