import { readFileSync, writeFileSync } from 'node:fs';
import { build } from 'esbuild';

const DASHBOARD = 'packages/dashboard';

/** Turns the page into a module, so that it needs no file at run time and survives an app's bundler. */
export async function buildDashboardPage() {
  const { outputFiles } = await build({
    entryPoints: [`${DASHBOARD}/page/main.tsx`],
    bundle: true,
    format: 'esm',
    write: false,
  });
  // A browser drops carriage returns before it checks the hashes in the content security policy.
  const read = (name) => readFileSync(`${DASHBOARD}/page/${name}`, 'utf8').replaceAll('\r', '');
  const page = { html: read('page.html'), css: read('page.css'), js: outputFiles[0].text };
  writeFileSync(`${DASHBOARD}/src/page.generated.ts`, `export const PAGE = ${JSON.stringify(page)};\n`);
}
