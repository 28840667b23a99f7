// Builds both formats: a Nest 11 app's Jest cannot load ESM, and a Nest 12 app's cannot load CommonJS.
// Each is bundled, since loading hundreds of small files costs more than running them. Nothing is minified.
import { execFileSync } from 'node:child_process';
import { cpSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { isAbsolute } from 'node:path';
import { fileURLToPath } from 'node:url';
import { rollup } from 'rollup';
import { dts } from 'rollup-plugin-dts';

const COMPILED = 'build/package';
const LOAD_PEER = 'load-peer.cjs';
const PAGE_LIBRARIES = ['preact', 'htm'];

// The dashboard's page becomes a module, so that it needs no file at run time and survives a bundler.
async function embedDashboard() {
  const dashboard = 'packages/dashboard/src';
  const read = (type) => readFileSync(`${dashboard}/page/page.${type}`, 'utf8').replaceAll('\r', '');
  const resolveId = (id) =>
    PAGE_LIBRARIES.includes(id) ? fileURLToPath(import.meta.resolve(id)) : undefined;
  const script = await rollup({
    input: `${dashboard}/page/page.js`,
    plugins: [{ name: 'resolve', resolveId }],
  });
  const { output } = await script.generate({ format: 'es' });
  const page = { html: read('html'), css: read('css'), js: output[0].code.replaceAll('\r', '') };
  writeFileSync(`${dashboard}/page.generated.ts`, `export const PAGE = ${JSON.stringify(page)};\n`);
}

/** Of zod, only what we use is copied in. Every other package stays a dependency. */
function resolveId(id) {
  if (id === 'zod/mini') return fileURLToPath(import.meta.resolve(id));
  if (id.endsWith(LOAD_PEER)) return { id: `./${LOAD_PEER}`, external: true };
  return id.startsWith('.') || isAbsolute(id) ? undefined : { id, external: true };
}

/** With tsc's map, so that the bundle's leads to the TypeScript. */
function load(id) {
  if (!id.includes(`/${COMPILED}/`)) return undefined;
  const code = readFileSync(id, 'utf8').replace(/^\/\/# sourceMappingURL=.*/m, '');
  return { code, map: readFileSync(`${id}.map`, 'utf8') };
}

/** One file for each package that others import, so that a stack trace names it. */
function manualChunks(id) {
  const isBelowCore = /\/zod\/|\/request-limits|\/durability|\/package\/(platform|errors|options)\//.test(id);
  const name = isBelowCore
    ? 'base'
    : /\/package\/(core|nest|tools|ledger|watchers|idempotency|consumers|audit|fleet)\//.exec(id)?.[1];
  return name && `breakwater-${name}`;
}

await embedDashboard();
for (const directory of ['dist', COMPILED]) rmSync(directory, { recursive: true, force: true });
const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc');
execFileSync(process.execPath, [tsc, '-p', 'tsconfig.build.json'], { stdio: 'inherit' });

const entries = Object.values(JSON.parse(readFileSync('package.json', 'utf8')).exports)
  .flatMap((entry) => entry.import?.default ?? [])
  .map((path) => path.slice('./dist/esm/'.length, -'.js'.length));
const bundle = await rollup({
  input: Object.fromEntries(entries.map((entry) => [entry, `./${COMPILED}/${entry}.js`])),
  plugins: [{ name: 'resolve', resolveId, load }],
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
for (const format of ['esm', 'cjs']) {
  const dir = `dist/${format}`;
  await bundle.write({
    format,
    dir,
    interop: 'auto',
    manualChunks,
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
  for (const file of [LOAD_PEER, `${LOAD_PEER}.map`])
    cpSync(`${COMPILED}/platform/src/process/${file}`, `${dir}/${file}`);
}
for (const name of ['zod', ...PAGE_LIBRARIES]) cpSync(`node_modules/${name}/LICENSE`, `dist/${name}.LICENSE`);
writeFileSync('dist/cjs/package.json', '{ "type": "commonjs" }\n');
