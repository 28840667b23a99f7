import { nodeProcess } from '../../../platform/src/internal.js';

/**
 * The native half of one of Node's modules. The public functions cannot be wrapped in its place: an ESM import,
 * or a `promisify` at the top of a file, has taken its own reference before any app starts.
 */
export function nodeBinding(name: 'fs' | 'cares_wrap' | 'spawn_sync'): Record<string, unknown> {
  return (nodeProcess as unknown as { binding(name: string): Record<string, unknown> }).binding(name);
}
