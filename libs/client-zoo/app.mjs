// An app as people write it, with its imports and clients at the top of the file. It is run in each format.
import { execSync } from 'node:child_process';
import { pbkdf2, scrypt } from 'node:crypto';
import { lookup } from 'node:dns/promises';
import { createReadStream, writeFileSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { text } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { GetObjectCommand, PutObjectCommand, S3Client } from '@aws-sdk/client-s3';
import { PrismaPg } from '@prisma/adapter-pg';
import argon2 from 'argon2';
import { compare, hash } from 'bcrypt';
import { Redis } from 'ioredis';
import { createPolicy, detached } from 'nestjs-breakwater/core';
import { createTransport } from 'nodemailer';
import pg from 'pg';
import { PrismaClient } from '../../build/prisma/typescript/client.ts';
import Database from './better-sqlite3.cjs';

// These references are taken before any watcher starts.
const derive = promisify(scrypt);
const [execEarly, writeEarly] = [execSync, writeFileSync];

/** Gives how often each method ran under a bare retry. The servers count what arrived. */
export async function runApp({ postgres, redis: redisPort, smtp, s3: s3Url, dead, isBundled }) {
  const host = '127.0.0.1';
  const login = { host, port: postgres, user: 'test', database: 'postgres' };
  const [pool, redis] = [new pg.Pool(login), new Redis({ host, port: redisPort })];
  const prisma = new PrismaClient({ adapter: new PrismaPg(login) });
  const [mailer, mailerDown] = [smtp, dead].map((port) => createTransport({ host, port }));
  const credentials = { accessKeyId: 'id', secretAccessKey: 'key' };
  const [s3, s3Down] = [s3Url, `http://${host}:${dead}`].map(
    (endpoint) =>
      new S3Client({ endpoint, region: 'local', credentials, maxAttempts: 1, forcePathStyle: true }),
  );
  const sqlite = new Database(':memory:').exec('create table marks (name)');
  const insert = sqlite.prepare("insert into marks values ('one')");
  await Promise.all([redis.ping(), pool.query('select 1')]);

  const policy = createPolicy({ retry: { delay: 5, budget: false }, logger: { warn() {} } });
  const fail = () => fetch(`http://${host}:${dead}`);
  const runsOf = async (work) => {
    let runs = 0;
    await policy.execute(async () => (runs++, await work(), fail())).catch(() => undefined);
    return runs;
  };
  const runAll = async (methods, run) => {
    const runs = {};
    for (const [name, work] of Object.entries(methods)) runs[name] = await run(work);
    return runs;
  };

  const mail = { from: 'shop@example.com', to: 'ann@example.com', text: 'Thanks' };
  const create = (name) => prisma.mark.createMany({ data: { name } });
  const object = { Bucket: 'bucket', Key: 'key' };
  const harmless = {
    scrypt: () => promisify(scrypt)('password', 'salt', 16),
    pbkdf2: () => promisify(pbkdf2)('password', 'salt', 1_000, 16, 'sha256'),
    'a detached hash': () => detached(() => derive('password', 'salt', 16)),
    readFile: () => readFile('package.json'),
    stream: () => text(createReadStream('package.json')),
    lookup: () => lookup('localhost'),
    "an AWS client's first call": () => s3Down.send(new PutObjectCommand({ ...object, Body: 'body' })),
    'GetObject answered 503': () => s3.send(new GetObjectCommand(object)),
    bcrypt: async () => compare('password', await hash('password', 4)),
    argon2: () => argon2.hash('password', { memoryCost: 1_024 }),
    sqlite: () => sqlite.prepare('select * from marks').all(),
  };
  const needingWatchers = {
    'a refused mail': () => mailerDown.sendMail(mail),
    pg: () => pool.query('select 1'),
    ioredis: () => redis.get('key'),
    prisma: () => prisma.mark.count(),
  };
  const writes = {
    pg: () => pool.query("insert into marks values ('pg')"),
    prisma: () => prisma.$transaction([create('prisma a'), create('prisma b')]),
    ioredis: () => redis.incr('count'),
    mail: () => mailer.sendMail(mail),
    sqlite: () => insert.run(),
    execSync: () => execSync('true'),
    'execSync, by an early reference': () => execEarly('true'),
    'a file, by an early reference': () => writeEarly('marks', '.', { flag: 'a' }),
  };

  const sent = [];
  const report = {
    retried: await runAll({ ...harmless, ...(!isBundled && needingWatchers) }, runsOf),
    awaited: await runAll(
      { ...writes, 'a hash, by an early reference': () => derive('password', 'salt', 16) },
      runsOf,
    ),
    notAwaited: await runAll(writes, (write) => runsOf(() => void sent.push(write()))),
  };
  await Promise.all(sent);
  await Promise.all([pool.end(), redis.quit(), prisma.$disconnect(), s3.destroy()]);
  return report;
}
