/** A Markdown table, with every cell escaped. */
export function markdownTable(header: readonly string[], rows: readonly (readonly string[])[]): string {
  const escape = (cell: string): string =>
    cell.replaceAll(/[\\|<>[\]`*_&]/g, String.raw`\$&`).replaceAll(/\s+/g, ' ');
  return [header, header.map(() => '---'), ...rows]
    .map((row) => `| ${row.map(escape).join(' | ')} |`)
    .join('\n');
}
