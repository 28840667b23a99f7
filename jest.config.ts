import type { Config } from 'jest';

const config: Config = {
  roots: ['<rootDir>/packages', '<rootDir>/apps', '<rootDir>/libs'],
  testMatch: ['**/*.spec.ts'],
  // Most tests wait for a server or a timer. On two cores Jest would run one at a time.
  maxWorkers: 3,
  // Only to catch a hang. The longest tests must fit on a slow, busy machine.
  testTimeout: 120_000,
  // Each suite leaves its modules in the heap. At 2 GB a collection stops the tests that use real sockets for 500 ms.
  workerIdleMemoryLimit: '512MB',
  moduleFileExtensions: ['js', 'mjs', 'cjs', 'json', 'ts', 'cts', 'node'],
  extensionsToTreatAsEsm: ['.ts'],
  transform: {
    '\\.c?ts$': ['ts-jest', { useESM: true, tsconfig: 'tsconfig.json' }],
  },
  moduleNameMapper: {
    // Fastify's plugins require versions that are ESM only. Jest cannot do that before Node 24.9.
    '^(path-to-regexp|content-disposition)$': '<rootDir>/node_modules/$1',
    '^nestjs-breakwater$': '<rootDir>/packages/module/src/index.ts',
    '^nestjs-breakwater/core$': '<rootDir>/packages/standalone/src/index.ts',
    '^nestjs-breakwater/(.+)$': [
      '<rootDir>/packages/$1/src/index.ts',
      '<rootDir>/packages/integrations/src/$1/index.ts',
    ],
    '^(\\.{1,2}/.*)\\.js$': '$1',
    '^(\\..*/load-\\w+)\\.cjs$': ['$1.cts', '$1.cjs'],
  },
};

export default config;
