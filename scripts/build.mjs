// Builds both formats: a Nest 11 app's Jest cannot load ESM, and a Nest 12 app's cannot load CommonJS.
// Each is bundled, since loading hundreds of small files costs more than running them. Nothing is minified.
import { execFileSync } from 'node:child_process';
import { cpSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { basename, dirname, isAbsolute, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { rollup } from 'rollup';
import { dts } from 'rollup-plugin-dts';
import { buildDashboardPage } from './build-dashboard-page.mjs';
import { lazyParts, lazyPartsIn } from './lazy-parts.mjs';

const COMPILED = 'build/package';
const EXPORTS = JSON.parse(readFileSync('package.json', 'utf8')).exports;
/** The dependencies that the ESM build loads with `require`. */
const REQUIRED = [
  '@ioredis/commands',
  'fast-copy',
  'fastest-levenshtein',
  'ipaddr.js',
  'lru-cache/raw',
  'opossum',
  'safe-stable-stringify',
];

const entryOf = (name) => EXPORTS[name].import?.default.slice('./dist/esm/'.length, -'.js'.length);

/** The compiled `.cts` files, which both builds get as they are. */
const commonJsFiles = new Set();

/** Of zod, only what we use is copied in. Every other package stays a dependency. */
function resolveId(id, importer) {
  if (id === 'zod/mini') return fileURLToPath(import.meta.resolve(id));
  if (id.startsWith('.') && id.endsWith('.cjs')) {
    commonJsFiles.add(resolve(dirname(importer), id));
    return { id: `./${basename(id)}`, external: true };
  }
  return id.startsWith('.') || isAbsolute(id) ? undefined : { id, external: true };
}

const escape = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;

function renderChunk(source, { fileName }) {
  // The `.cts` files lie at the top of each build, and an entry lies deeper.
  const toTop = '../'.repeat(fileName.split('/').length - 1) || './';
  const code = source.replace(/'\.\/([\w-]+\.cjs)'/g, `'${toTop}$1'`);
  // One character beyond ASCII doubles the memory that Node needs for a file's text.
  return { code: code.replace(/[\u0080-\uffff]/g, escape), map: null };
}

/** With tsc's map, so that the bundle's leads to the TypeScript. */
function load(id) {
  if (!id.includes(`/${COMPILED}/`)) return undefined;
  const code = readFileSync(id, 'utf8').replace(/^\/\/# sourceMappingURL=.*/m, '');
  return { code, map: readFileSync(`${id}.map`, 'utf8') };
}

/**
 * Each file costs time to load, so all that the main entry needs is in two: one that is free of Nest, and the rest.
 * What only other entries and lazy parts use is left to Rollup.
 */
async function chunksOf(bundle) {
  const { output } = await bundle.generate({ format: 'es', chunkFileNames: '[name].js' });
  const loadedBy = (entry) => {
    const files = new Set([`${entry}.js`]);
    const chunkOf = (file) => output.find(({ fileName }) => fileName === file);
    for (const file of files) {
      const { imports = [], code = '' } = chunkOf(file) ?? {};
      // What a lazy part shares with another entry cannot be lazy, since the ESM build must import it.
      const shared = lazyPartsIn(code).flatMap((name) => chunkOf(`${name}.js`).imports);
      for (const each of [...imports, ...shared]) files.add(each);
    }
    const modules = [...files].flatMap((file) => chunkOf(file)?.moduleIds ?? []);
    return new Set(modules.filter((id) => !id.endsWith('/src/index.js')));
  };
  const [core, main] = [loadedBy(entryOf('./core')), loadedBy(entryOf('.'))];
  return (id) => (core.has(id) ? 'breakwater-core' : main.has(id) ? 'breakwater-nest' : undefined);
}

await buildDashboardPage();
for (const directory of ['dist', COMPILED]) rmSync(directory, { recursive: true, force: true });
const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc');
// Comments are for the declarations. In the code they cost time at each start, and the source maps have them.
for (const flags of [['--emitDeclarationOnly'], ['--noCheck', '--removeComments', '--declaration', 'false']])
  execFileSync(process.execPath, [tsc, '-p', 'tsconfig.build.json', ...flags], { stdio: 'inherit' });

const entries = Object.keys(EXPORTS).flatMap((name) => entryOf(name) ?? []);
const bundle = await rollup({
  input: Object.fromEntries(entries.map((entry) => [entry, `./${COMPILED}/${entry}.js`])),
  plugins: [
    { name: 'resolve', resolveId, load, renderChunk },
    lazyParts({ required: REQUIRED, isShared: (id) => /^(\.\/.*\.js$|@nestjs\/|rxjs)/.test(id) }),
  ],
  makeAbsoluteExternalsRelative: false,
  treeshake: { moduleSideEffects: (id) => id === 'reflect-metadata' },
  // tsc's helper for decorators reads `this` at the top of a module.
  context: 'globalThis',
  onwarn: (warning, warn) => warning.message.includes('node_modules') || warn(warning),
});
// Only the types that a public name leads to. None may be zod's, which users do not install.
const declarations = await rollup({
  input: Object.fromEntries(entries.map((entry) => [entry, `./${COMPILED}/${entry}.d.ts`])),
  plugins: [dts()],
  external: (id) => !id.startsWith('.') && !isAbsolute(id),
  treeshake: { moduleSideEffects: false },
});
const manualChunks = await chunksOf(bundle);
for (const format of ['cjs', 'esm']) {
  const dir = `dist/${format}`;
  await bundle.write({
    format,
    dir,
    interop: 'auto',
    manualChunks,
    onlyExplicitManualChunks: true,
    chunkFileNames: '[name].js',
    minifyInternalExports: false,
    hoistTransitiveImports: false,
    sourcemap: true,
  });
  const { output } = await declarations.write({
    hoistTransitiveImports: false,
    dir,
    format: 'es',
    chunkFileNames: 'breakwater-[hash].d.ts',
    minifyInternalExports: false,
  });
  if (output.some(({ code }) => code.includes('zod/mini')))
    throw new Error('A public type leads to a type of zod.');
  for (const file of [...commonJsFiles].flatMap((path) => [path, `${path}.map`]))
    cpSync(file, `${dir}/${basename(file)}`);
}
for (const name of ['zod', 'preact']) cpSync(`node_modules/${name}/LICENSE`, `dist/${name}.LICENSE`);
writeFileSync('dist/cjs/package.json', '{ "type": "commonjs" }\n');
