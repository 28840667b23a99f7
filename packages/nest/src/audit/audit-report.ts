import type { EffectiveSettings } from '../../../core/src/index.js';

/** The checklist, by rule. */
export const RULES = {
  timeout: 'Every guarded call has a timeout',
  retry: 'Retries have a bound, backoff and jitter, and fit in the total timeout',
  transient: 'Only transient failures are retried',
  breaker: 'Each dependency has a breaker that is not too strict',
  fallback: 'Each breaker has a fallback',
  events: 'An event that fails is kept, and blocks no other',
  filter: 'The global filter is on',
  codes: 'Error codes are uniform',
  internals: 'No internals reach clients',
  logging: 'Failures are logged in full',
  'rate-limit': 'Routes are rate-limited, and not by address alone',
  metrics: 'Metrics are exported',
  faults: 'Faults have been injected',
} as const;

export type AuditRule = keyof typeof RULES;

/** Something to mend. */
export interface Finding {
  readonly rule: AuditRule;
  /** `Class.method`, or `'app'`. */
  readonly operation: string;
  readonly message: string;
}

/** One item of the checklist. */
export interface Check {
  readonly rule: AuditRule;
  readonly title: string;
  readonly status: 'passed' | 'failed' | 'not-checked';
  /** Why it was not checked, or what the check cannot see. */
  readonly note: string | undefined;
}

/** A guarded method, with its effective settings. */
export interface AuditedOperation extends Readonly<EffectiveSettings> {
  readonly operation: string;
  readonly policy: string;
  readonly idempotent: boolean;
}

/** What `ResilienceService.audit()` returns. */
export class AuditReport {
  constructor(
    readonly findings: readonly Finding[],
    readonly checks: readonly Check[],
    readonly operations: readonly AuditedOperation[],
    /** The clients whose requests and statements a retry can see. */
    readonly watchers: readonly string[],
    /** For each operation, what each policy says of it. */
    private readonly cells: readonly (readonly { title: string; summary: string | undefined }[])[],
  ) {}

  /** The whole report, for a pull request or a review. */
  toMarkdown(): string {
    const findings = this.findings.map(({ rule, operation, message }) => [rule, operation, message]);
    return [
      '# Resilience audit',
      '## Checklist',
      table(
        ['Check', 'Result', 'Note'],
        this.checks.map(({ title, status, note }) => [title, status.replace('-', ' '), note ?? '']),
      ),
      '## Findings',
      findings.length > 0 ? table(['Rule', 'Operation', 'Finding'], findings) : 'None.',
      '## Watchers',
      this.watchers.join(', '),
      '## Operations',
      table(
        ['Operation', ...(this.cells[0] ?? []).map(({ title }) => title)],
        this.operations.map(({ operation, idempotent }, index) => [
          idempotent ? `${operation} (idempotent)` : operation,
          ...this.cells[index]!.map(({ summary }) => summary || 'none'),
        ]),
      ),
    ]
      .join('\n\n')
      .concat('\n');
  }
}

function table(header: readonly string[], rows: readonly (readonly string[])[]): string {
  const escape = (cell: string): string =>
    cell.replaceAll(/[\\|<>[\]`*_&]/g, String.raw`\$&`).replaceAll(/\s+/g, ' ');
  return [header, header.map(() => '---'), ...rows]
    .map((row) => `| ${row.map(escape).join(' | ')} |`)
    .join('\n');
}
