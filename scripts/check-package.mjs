// Installs the package as users do, outside the checkout, and runs the README's example against it.
import { execFileSync } from 'node:child_process';
import { cpSync, existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';

const scratch = mkdtempSync(join(tmpdir(), 'breakwater-package-'));
const run = (cwd, command, ...args) =>
  execFileSync(command, args, { cwd, encoding: 'utf8', stdio: ['ignore', 'pipe', 'inherit'] });
const show = (command, ...args) => execFileSync(command, args, { stdio: 'inherit' });

function packTarball() {
  const [{ filename }] = JSON.parse(
    run('.', 'npm', 'pack', '--json', '--silent', '--pack-destination', scratch),
  );
  return join(scratch, filename);
}

/** A repository of the working tree, so that changes not yet committed are checked too. */
function gitUrl() {
  const repository = join(scratch, 'repository');
  const files = run('.', 'git', 'ls-files', '-z', '--cached', '--others', '--exclude-standard').split('\0');
  for (const file of files.filter((name) => existsSync(name))) cpSync(file, join(repository, file));
  run(repository, 'git', 'init', '--quiet');
  run(repository, 'git', 'add', '.');
  run(
    repository,
    'git',
    '-c',
    'user.name=check',
    '-c',
    'user.email=check@example.com',
    'commit',
    '--quiet',
    '-m',
    'Check',
  );
  return `git+${pathToFileURL(repository).href}`;
}

function checkIn(app, source) {
  const directory = mkdtempSync(join(scratch, app));
  const [, example] = /```ts\n(.*?)```/s.exec(readFileSync('README.md', 'utf8'));
  cpSync(`scripts/consumers/${app}`, directory, { recursive: true });
  cpSync('scripts/consumers/exercise.ts', join(directory, 'src/exercise.ts'));
  writeFileSync(join(directory, 'src/app.module.ts'), example);
  run(directory, 'npm', 'install', '--loglevel=error', source);
  run(directory, 'npm', 'test');
  console.log(
    `The README's example works in ${app}, installed from ${source.startsWith('git+') ? 'git' : 'the tarball'}.`,
  );
}

try {
  const tarball = packTarball();
  show('npx', 'publint', '--strict', tarball);
  show('npx', 'attw', '--format', 'ascii', tarball);
  for (const source of [tarball, gitUrl()]) {
    for (const app of ['nest-12-esm', 'nest-11-commonjs']) checkIn(app, source);
  }
} finally {
  rmSync(scratch, { recursive: true, force: true });
}
