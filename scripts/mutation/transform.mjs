// ts-jest, with a cache key that leaves out the folder. Stryker copies the project to a new one for each run.
import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { relative } from 'node:path';

const require = createRequire(import.meta.url);
const toolchain = ['package-lock.json', 'tsconfig.base.json']
  .reduce((hash, file) => hash.update(readFileSync(file)), createHash('sha1'))
  .digest('hex');

export default {
  createTransformer() {
    const settings = { useESM: true, tsconfig: 'tsconfig.json' };
    let tsJest;
    return {
      getCacheKey: (source, path, { supportsStaticESM }) =>
        createHash('sha1')
          .update([toolchain, supportsStaticESM, relative('.', path), source].join('\n'))
          .digest('hex'),
      process: (...args) =>
        (tsJest ??= require('ts-jest').default.createTransformer(settings)).process(...args),
    };
  },
};
