import { createRequire } from 'node:module';
import { jest } from '@jest/globals';
const FILES = [
  '@nestjs/core/errors/exceptions/unknown-dependencies.exception',
  '@nestjs/core/injector/injector',
];

// Nest 12 is ESM only, and before Node 24.9 Jest cannot `require` that. This hands over the modules that were imported.
for (const part of ['@nestjs/common', '@nestjs/core', ...FILES]) {
  const imported = (await import(FILES.includes(part) ? `${part}.js` : part)) as object;
  if (!('default' in imported)) jest.doMock(part, () => imported);
}

/** Loads a CommonJS package that requires Nest. */
export function requireBesideNest<Exports>(name: string): Exports {
  return createRequire(import.meta.url)(name) as Exports;
}
