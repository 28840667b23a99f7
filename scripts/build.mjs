// Builds both formats: a Nest 11 app's Jest cannot load ESM, and a Nest 12 app's cannot load CommonJS.
import { execFileSync } from 'node:child_process';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';

const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc');
const compile = (...flags) =>
  execFileSync(process.execPath, [tsc, '-p', 'tsconfig.build.json', ...flags], { stdio: 'inherit' });

// The dashboard's page becomes a module, so that it needs no file at run time and survives a bundler.
const dashboard = 'packages/integrations/src/dashboard';
const page = Object.fromEntries(
  ['html', 'css', 'js'].map((type) => [
    type,
    readFileSync(`${dashboard}/page/page.${type}`, 'utf8').replaceAll('\r', ''),
  ]),
);
writeFileSync(`${dashboard}/page.generated.ts`, `export const PAGE = ${JSON.stringify(page)};\n`);

rmSync('dist', { recursive: true, force: true });
compile();
compile('--module', 'commonjs', '--moduleResolution', 'bundler', '--outDir', 'dist/cjs', '--noCheck');
writeFileSync('dist/cjs/package.json', '{ "type": "commonjs" }\n');
