import type { Finding } from './audit-report.js';

/** Findings with the same fix become one. Each dependency is a cause of its own. */
export function groupFindings(findings: readonly Finding[]): Finding[] {
  const groups = new Map<string, Finding[]>();
  for (const finding of findings) {
    const { rule, operation, message } = finding;
    const cause = `${rule} ${rule === 'unguarded' ? operation : message}`;
    if (!groups.has(cause)) groups.set(cause, []);
    groups.get(cause)!.push(finding);
  }
  return [...groups.values()].map((group) => {
    const [first, operations] = [group[0]!, [...new Set(group.map(({ operation }) => operation))]];
    if (operations.length === 1) return first;
    return { ...first, operation: `${first.operation} and ${operations.length - 1} more`, operations };
  });
}
