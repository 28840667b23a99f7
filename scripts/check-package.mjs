// Installs the package as users do, outside the checkout, and runs the tutorial's app against it.
import { execFileSync, spawnSync } from 'node:child_process';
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

const { dependencies, peerDependencies } = JSON.parse(readFileSync('package.json', 'utf8'));
const OLDEST_DEPENDENCIES = Object.entries(dependencies).map(([name, range]) => `${name}@${range.slice(1)}`);

/** Beside the oldest version that each range allows, which the package must then use. */
function installWithOldestDependencies(directory, source) {
  run(directory, 'npm', 'install', '--loglevel=error', '--save-exact', ...OLDEST_DEPENDENCIES, source);
  if (existsSync(join(directory, 'node_modules/nestjs-breakwater/node_modules')))
    throw new Error('The package was given newer dependencies than the oldest.');
}

const installWithNewestDependencies = (directory, source) =>
  run(directory, 'npm', 'install', '--loglevel=error', source);

const INSTALL = { oldest: installWithOldestDependencies, newest: installWithNewestDependencies };

/** As npm does under `min-release-age=7`, which its older versions lack. */
function checkReleaseAge(tarball) {
  const directory = mkdtempSync(join(scratch, 'release-age'));
  const weekAgo = new Date(Date.now() - 7 * 86_400_000).toISOString();
  writeFileSync(join(directory, 'package.json'), '{}');
  run(directory, 'npm', 'install', '--loglevel=error', `--before=${weekAgo}`, tarball);
  console.log('It installs with no dependency that is less than a week old.');
}

function checkIn(app, source, age) {
  const directory = mkdtempSync(join(scratch, app));
  const [, example] = /```ts\n(.*?)```/s.exec(readFileSync('docs/guide/tutorial.md', 'utf8'));
  cpSync(`scripts/consumers/${app}`, directory, { recursive: true });
  cpSync('scripts/consumers/exercise.ts', join(directory, 'src/exercise.ts'));
  writeFileSync(join(directory, 'src/app.module.ts'), example);
  INSTALL[age](directory, source);
  run(directory, 'npm', 'test');
  console.log(
    `The tutorial's app works in ${app}, installed from ${source.startsWith('git+') ? 'git' : 'the tarball'}.`,
  );
}

const PEERS = {
  oldest: [
    'bullmq@5.16.0',
    'ioredis@5.4.1',
    'pg@8.11.0',
    'prom-client@14.0.0',
    'reflect-metadata@0.1.13',
    '@opentelemetry/api@1.0.0',
    '@nestjs/swagger@11.0.0',
    'class-validator@0.13.2',
    'class-transformer@0.4.1',
    'rxjs@7.2.0',
    ...['common', 'core', 'platform-express'].map((name) => `@nestjs/${name}@11.1.4`),
  ],
  newest: [...Object.keys(peerDependencies), '@nestjs/platform-express'],
};

/** Installs into an app that already has every optional peer, and starts it with every entry that uses one. */
function checkBeside(age, tarball) {
  const directory = mkdtempSync(join(scratch, age));
  writeFileSync(join(directory, 'package.json'), '{}');
  for (const file of ['every-peer.mjs', 'every-dependency.mjs', 'redis.mjs'])
    cpSync(`scripts/consumers/${file}`, join(directory, file));
  run(directory, 'npm', 'install', '--loglevel=error', '--save-exact', ...PEERS[age]);
  INSTALL[age](directory, tarball);
  const nodes = age === 'oldest' ? (process.env.OLD_NODES ?? 'node').split(' ') : ['node'];
  for (const node of nodes) {
    run(directory, node, 'every-peer.mjs');
    run(directory, node, 'every-dependency.mjs');
    console.log(
      `It runs beside the ${age} of each peer and dependency, on Node ${run('.', node, '--version').trim()}.`,
    );
  }
  if (age === 'oldest') checkTooOld(directory);
}

/** What is older than its range gets a message that says so, and no TypeError. */
function checkTooOld(directory) {
  for (const { peers, message } of [
    { peers: ['ioredis@5.0.0'], message: 'bullJobs needs ioredis 5.4.1 or later' },
    {
      peers: ['ioredis@5.4.1', '@nestjs/common@11.0.0', '@nestjs/core@11.0.0'],
      message: 'needs Nest 11.1.4 or later',
    },
  ]) {
    run(directory, 'npm', 'install', '--loglevel=error', '--legacy-peer-deps', '--save-exact', ...peers);
    const { stdout, stderr } = spawnSync('node', ['every-peer.mjs'], { cwd: directory, encoding: 'utf8' });
    if (!(stdout + stderr).includes(message))
      throw new Error(`Expected "${message}", and got:\n${stdout}${stderr}`);
  }
}

try {
  const tarball = packTarball();
  show('npx', 'publint', '--strict', tarball);
  show('npx', 'attw', '--format', 'ascii', tarball);
  checkReleaseAge(tarball);
  for (const age of Object.keys(PEERS)) checkBeside(age, tarball);
  for (const app of ['nest-12-esm', 'nest-11-commonjs']) checkIn(app, tarball, 'oldest');
  checkIn('nest-11-commonjs', tarball, 'newest');
  // Once only, since npm installs every development dependency and builds the package for it.
  checkIn('nest-12-esm', gitUrl(), 'newest');
} finally {
  rmSync(scratch, { recursive: true, force: true });
}
