import { nodeProcess } from '../../../platform/src/internal.js';

/**
 * The native half of one of Node's modules. It is used only where nothing else shows a write: a synchronous call
 * leaves no wait, and `const { execSync } = require(…)` has taken its own reference before any app starts.
 */
export function nodeBinding(name: 'fs' | 'spawn_sync'): Record<string, unknown> {
  return (nodeProcess as unknown as { binding(name: string): Record<string, unknown> }).binding(name);
}

/** Node's permission model refuses the bindings. Writes would then go unseen, so nothing counts as watched. */
export function hasNodeBindings(): boolean {
  try {
    return Boolean(nodeBinding('fs') && nodeBinding('spawn_sync'));
  } catch {
    return false;
  }
}
