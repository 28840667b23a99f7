import type { Watcher } from '../../../watchers/src/internal.js';

/** A watcher that patches nothing, and reports when the adapter's client is loaded in a version that it does not know. */
export function unknownVersionsOf({ name, files = [] }: Watcher, onFound: (client: string) => void): Watcher {
  return {
    name,
    files: files.flatMap(({ package: client, path, mayBeCopied }) => {
      if (mayBeCopied) return [];
      const majors = files.flatMap((each) => (each.package === client ? each.majors : []));
      const ranges = [
        [0, Math.min(...majors) - 1],
        [Math.max(...majors) + 1, Infinity],
      ] as const;
      return ranges.map((range) => ({ package: client, path, majors: range, watch: () => onFound(name) }));
    }),
  };
}
