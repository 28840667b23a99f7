import type { VNode } from 'preact';

interface TableProps {
  readonly id: string;
  readonly label: string;
  readonly headings: readonly string[];
  readonly whenEmpty?: string;
  /** The rows. */
  readonly children: readonly VNode[];
}

export const Id = ({ id }: { id: string | undefined }): VNode => <code>{id ?? '–'}</code>;

/** The table takes the focus for scrolling, and when a focused button in a row is removed. */
export function Table({ id, label, headings, whenEmpty = 'None.', children }: TableProps): VNode {
  return (
    <div id={id} class="scroll" tabIndex={0} role="group" aria-label={label}>
      {children.length === 0 ? (
        <p class="muted">{whenEmpty}</p>
      ) : (
        <table>
          <thead>
            <tr>
              {headings.map((heading) => (
                <th>{heading}</th>
              ))}
            </tr>
          </thead>
          <tbody>{children}</tbody>
        </table>
      )}
    </div>
  );
}
