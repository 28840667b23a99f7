import { type Remote, toHostAndPort } from '../../../ledger/src/internal.js';
import { declaring, namesOf, read, readText } from '../../../platform/src/internal.js';
import { CONNECTING } from '../base/connection-steps.js';
import type { Watch } from '../base/watch.js';
import type { Watcher } from '../base/watcher.js';

const MAIL = { kind: 'write', seen: 'a mail' } as const;

/** nodemailer is watched at `sendMail`, since a pooled transport sends later, in the context of another mail. */
export const nodemailerWatcher: Watcher = {
  name: 'nodemailer',
  files: [
    {
      package: 'nodemailer',
      majors: [6, 11],
      path: /^(lib|dist\/(cjs|esm))\/mailer\/index\.js$/,
      esmPaths: ['dist/esm/mailer/index.js'],
      watch: (exports, watch) =>
        watchMailer(read(exports, 'default', 'prototype') ?? read(exports, 'prototype'), watch),
    },
  ],
  inspect(object, watch) {
    if (Object.hasOwn(object, 'transporter') && namesOf(object).includes('Mail'))
      watchMailer(declaring(Object.getPrototypeOf(object), 'sendMail'), watch);
  },
};

/** Any other transport shows as the API that it calls. */
function remoteOf(transport: unknown): Remote | undefined {
  if (!readText(transport, 'name')?.startsWith('SMTP')) return undefined;
  const option = (name: string): unknown => read(transport, 'options', name);
  return {
    kind: 'smtp',
    address: toHostAndPort(option('host'), option('port') ?? (option('secure') ? 465 : 587)),
  };
}

function watchMailer(prototype: unknown, watch: Watch): void {
  watch.wrap(prototype, 'sendMail', (mailer, args, send) => {
    const [step, remote] = [watch.step(MAIL, 'write'), remoteOf(read(mailer, 'transporter'))];
    const end = remote && watch.recordCall({ remote, statement: MAIL });
    if (!step && !end) return send.apply(mailer, args);
    return watch.run(mailer, args, send, (error) => (end?.(error), step?.finish(error)));
  });
  watch.wrapAsStep(prototype, 'verify', CONNECTING, 'connecting');
}
