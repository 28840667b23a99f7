import type { EffectiveSettings } from '../../core/src/index.js';
import { markdownTable } from '../../platform/src/internal.js';

/** The checklist by rule, from the most harmful gap to the least. */
export const RULES = {
  unguarded: 'Every call of a dependency is guarded',
  clients: 'protectClients knows the version of every client',
  events: 'An event that fails is kept, and blocks no other',
  timeout: 'Every guarded call has a timeout',
  retry: 'Retries have a bound, backoff and jitter, and fit in the total timeout',
  transient: 'Only transient failures are retried',
  breaker: 'Each dependency has a breaker that is not too strict',
  fallback: 'Each breaker on a read has a fallback',
  'rate-limit': 'Routes are rate-limited, and not by address alone',
  filter: 'The global filter is on',
  codes: 'Error codes are uniform',
  internals: 'No internals reach clients',
  logging: 'Failures are logged in full',
  metrics: 'Metrics are exported',
  faults: 'Faults have been injected',
} as const;

export type AuditRule = keyof typeof RULES;

/** Something to mend. */
export interface Finding {
  readonly rule: AuditRule;
  /** `Class.method`, a class, a dependency's address, a client, or `'app'`. For several, `'Class.method and 2 more'`. */
  readonly operation: string;
  /** Each name, if several need the same fix. */
  readonly operations?: readonly string[];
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

/** What `protectClients` covers. */
export interface AuditedProtection {
  /** Such as `'pg'` or `'fetch'`. */
  readonly clients: readonly string[];
  /** Of the dependencies that were called so far. */
  readonly addresses: readonly string[];
}

/** What `ResilienceService.audit()` returns. */
export class AuditReport {
  constructor(
    readonly findings: readonly Finding[],
    readonly checks: readonly Check[],
    readonly operations: readonly AuditedOperation[],
    /** The clients whose requests and statements a retry can see. */
    readonly watchers: readonly string[],
    /** Missing if the app does not have `protectClients`. */
    readonly protection: AuditedProtection | undefined,
    /** For each operation, what each policy says of it. */
    private readonly cells: readonly (readonly { title: string; summary: string | undefined }[])[],
  ) {}

  /** The whole report, for a pull request or a review. */
  toMarkdown(): string {
    return [
      '# Resilience audit',
      '## Findings',
      ...(this.findings.length > 0 ? this.checks.flatMap(({ rule }) => this.sectionOn(rule)) : ['None.']),
      '## Checklist',
      markdownTable(
        ['Check', 'Result', 'Note'],
        this.checks.map(({ title, status, note }) => [title, status.replace('-', ' '), note ?? '']),
      ),
      '## Watchers',
      this.watchers.join(', '),
      ...this.sectionOnProtection(),
      '## Operations',
      markdownTable(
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

  private sectionOnProtection(): string[] {
    if (!this.protection) return [];
    const { clients, addresses } = this.protection;
    const row = [clients, addresses].map((names) => names.join(', ') || 'none');
    return ['## protectClients', markdownTable(['Clients', 'Addresses'], [row])];
  }

  private sectionOn(rule: AuditRule): string[] {
    const rows = this.findings
      .filter((finding) => finding.rule === rule)
      .map(({ operation, operations, message }) => [operations?.join(', ') ?? operation, message]);
    return rows.length > 0 ? [`### ${rule}`, markdownTable(['Where', 'What to do'], rows)] : [];
  }
}
