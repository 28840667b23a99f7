import type { Config } from 'jest';

const config: Config = {
  roots: ['<rootDir>/packages', '<rootDir>/apps', '<rootDir>/libs'],
  testMatch: ['**/*.spec.ts'],
  // Only to catch a hang. The longest tests must fit on a slow, busy machine.
  testTimeout: 120_000,
  moduleFileExtensions: ['js', 'mjs', 'cjs', 'json', 'ts', 'cts', 'node'],
  extensionsToTreatAsEsm: ['.ts'],
  transform: {
    '\\.c?ts$': ['ts-jest', { useESM: true, tsconfig: 'tsconfig.json' }],
  },
  moduleNameMapper: {
    // @fastify/middie requires version 9, which is ESM only. Jest cannot do that before Node 24.9.
    '^path-to-regexp$': '<rootDir>/node_modules/path-to-regexp',
    '^nestjs-breakwater$': '<rootDir>/packages/nest/src/index.ts',
    '^nestjs-breakwater/(.+)$': [
      '<rootDir>/packages/$1/src/index.ts',
      '<rootDir>/packages/integrations/src/$1/index.ts',
    ],
    '^(\\.{1,2}/.*)\\.js$': '$1',
    '^(\\./load-driver)\\.cjs$': '$1.cts',
  },
};

export default config;
