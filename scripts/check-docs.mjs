// Type-checks every `ts` example in the manual against the built package, and follows every link.
import { execFileSync } from 'node:child_process';
import {
  copyFileSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import * as nest from '@nestjs/common';
import * as breakwater from 'nestjs-breakwater';

const OUT = 'build/doc-examples';
const READER = 'scripts/doc-examples/reader.ts';
const pages = [
  'README.md',
  'CONTRIBUTING.md',
  ...readdirSync('docs', { recursive: true })
    .filter((file) => file.endsWith('.md'))
    .map((file) => `docs/${file}`),
];

/** What an example may use without importing it. Any other entry of ours must be imported on its page. */
const ASSUMED = {
  '@nestjs/common': Object.keys(nest),
  'nestjs-breakwater': Object.keys(breakwater),
  './reader.js': [...readFileSync(READER, 'utf8').matchAll(/^export (?:declare )?\w+ (\w+)/gm)].map(
    ([, name]) => name,
  ),
};
const IMPORT = /^import [^;]+;\n/gm;

function importsOf(text) {
  return [...text.matchAll(/^import \{([^}]+)\} from '(.+)';/gm)].map(([, names, from]) => [
    from,
    names.match(/\w+/g),
  ]);
}

/** Fills in the imports, and puts loose methods in a class. */
function moduleOf(example, page) {
  const own = example.match(IMPORT)?.join('') ?? '';
  const body = example.replaceAll(IMPORT, '').trimStart();
  const known = new Set([...own.replaceAll(/'.+'/g, '').matchAll(/\w+/g)].map(([name]) => name));
  for (const [, name] of body.matchAll(/^(?:export )?(?:const|class|interface) (\w+)/gm)) known.add(name);

  let imports = own;
  for (const [from, names] of [...importsOf(page), ...Object.entries(ASSUMED)]) {
    for (const name of names.filter((each) => !known.has(each) && new RegExp(`\\b${each}\\b`).test(body))) {
      known.add(name);
      imports += `import { ${/^(Stock|Order)$/.test(name) ? 'type ' : ''}${name} } from '${from}';\n`;
    }
  }
  const isLooseMethods = /^(@|private |async \w+\()/.test(body) && !/^(export )?class /m.test(body);
  if (!isLooseMethods) return `${imports}${body}\nexport {};\n`;
  return `${imports}import { Provider } from './reader.js';\nexport class Example extends Provider {\n${body}}\n`;
}

function anchorsOf(page) {
  return [...readFileSync(page, 'utf8').matchAll(/^#+ (.+)/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replaceAll(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );
}

function checkLinks(page, text) {
  for (const [link, file, anchor] of text.matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)/g)) {
    const target = file ? join(dirname(page), file) : page;
    if (existsSync(target) && (!anchor || anchorsOf(target).includes(anchor))) continue;
    console.error(`${page}: the link ${link.slice(1)} leads nowhere`);
    process.exitCode = 1;
  }
}

rmSync(OUT, { recursive: true, force: true });
mkdirSync(OUT, { recursive: true });
copyFileSync(READER, join(OUT, 'reader.ts'));
writeFileSync(
  join(OUT, 'tsconfig.json'),
  JSON.stringify({
    extends: '../../tsconfig.base.json',
    // Sentry's Nest package is large, and takes the one function that the manual uses from its core.
    compilerOptions: { noEmit: true, rootDir: '.', paths: { '@sentry/nestjs': ['./sentry.ts'] } },
    include: ['.'],
  }),
);

writeFileSync(join(OUT, 'app.module.ts'), "export { AppModule } from './reader.js';");
writeFileSync(join(OUT, 'sentry.ts'), "export { captureException } from '@sentry/core';");

let count = 0;
checkLinks('CHANGELOG.md', readFileSync('CHANGELOG.md', 'utf8'));
for (const page of pages) {
  const text = readFileSync(page, 'utf8');
  checkLinks(page, text);
  for (const { 1: example, index } of text.matchAll(/^```ts\n(.*?)^```/gms)) {
    const line = text.slice(0, index).split('\n').length;
    writeFileSync(join(OUT, `${page.replaceAll('/', '-')}-line-${line}.ts`), moduleOf(example, text));
    count += 1;
  }
}
execFileSync('npx', ['tsc', '-p', OUT], { stdio: 'inherit' });
console.log(`${count} examples on ${pages.length} pages type-check.`);
