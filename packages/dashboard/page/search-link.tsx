import type { VNode } from 'preact';
import { urlWith } from './url.js';
import type { SectionProps } from './view.js';

type Props = Pick<SectionProps, 'search'> & { readonly label: string; readonly id: string };

/** A link to all that the page knows of a request id or a ticket. */
export function SearchLink({ label, id, search }: Props): VNode {
  function follow(event: MouseEvent): void {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    search(id);
  }
  return (
    <a class="search-link" href={urlWith({ search: id, dependency: '' })} title={id} onClick={follow}>
      {label} {id}
    </a>
  );
}
