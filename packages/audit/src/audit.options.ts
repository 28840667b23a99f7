import type * as z from 'zod/mini';
import { acceptList, parseOptions, settingsObject } from '../../options/src/internal.js';
import { type AuditRule, RULES } from './audit-report.js';

/** What `ResilienceService.audit()` accepts. */
export interface AuditOptions {
  /** Known findings to leave out: all of one rule, or those whose `operation` contains the given text. */
  readonly accept?: readonly (AuditRule | { readonly rule: AuditRule; readonly operation?: string })[];
}

const auditSchema = settingsObject({ accept: acceptList(Object.keys(RULES), 'operation') });

export const auditSettings = (options: unknown): z.output<typeof auditSchema> =>
  parseOptions(auditSchema, options, 'audit');
