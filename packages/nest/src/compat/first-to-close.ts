import type { Type } from '@nestjs/common';
import type { ModulesContainer } from '@nestjs/core';

/**
 * Nest closes modules by their distance from the root, nearest first and global ones last, and starts them the
 * other way round. Call this while the app is being built.
 */
export function closeFirst(modules: ModulesContainer, type: Type): void {
  for (const module of modules.values()) if (module.metatype === type) module.distance = -1;
}
