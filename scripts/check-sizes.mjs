// The limits on the source that dependency-cruiser cannot express.
import { readdirSync, readFileSync } from 'node:fs';
import { basename, dirname } from 'node:path';

const MAX_FILES = 16;
const MAX_INTERNAL_NAMES = 70;
const LISTS_OF_LIKE_THINGS = ['watchers', 'protocols', 'decorators'];

const sources = readdirSync('packages', { recursive: true }).filter((path) =>
  /(?<!\.spec)\.c?[tj]s$/.test(path),
);
const problems = [];
for (const folder of new Set(sources.map(dirname))) {
  const count = sources.filter((path) => dirname(path) === folder).length;
  if (count > MAX_FILES && !LISTS_OF_LIKE_THINGS.includes(basename(folder)))
    problems.push(`packages/${folder} has ${count} source files; split it, to ${MAX_FILES} at most.`);
}
for (const path of sources.filter((each) => basename(each) === 'internal.ts')) {
  const names = [...readFileSync(`packages/${path}`, 'utf8').matchAll(/\{([^}]+)\}/g)].flatMap(([, list]) =>
    list.split(',').filter((name) => name.trim()),
  );
  if (names.length > MAX_INTERNAL_NAMES)
    problems.push(
      `packages/${path} exports ${names.length} names; move code to its users, to ${MAX_INTERNAL_NAMES} at most.`,
    );
}
for (const problem of problems) console.error(problem);
process.exitCode = problems.length > 0 ? 1 : 0;
