import { namesOf, read } from '../../../../errors/src/internal.js';
import { declaring } from '../../../../platform/src/internal.js';
import { CONNECTING } from '../watching/sql-driver.js';
import type { Watch } from '../watching/watch.js';
import type { Watcher } from '../watching/watcher.js';

/** It is watched at `sendMail`, since a pooled transport sends later, in the context of another mail. */
export const nodemailerWatcher: Watcher = {
  name: 'nodemailer',
  files: [
    {
      package: 'nodemailer',
      majors: [6, 11],
      path: /^(lib|dist\/(cjs|esm))\/mailer\/index\.js$/,
      mayBeEsm: true,
      watch: (exports, watch) =>
        watchMailer(read(exports, 'default', 'prototype') ?? read(exports, 'prototype'), watch),
    },
  ],
  inspect(object, watch) {
    if (Object.hasOwn(object, 'transporter') && namesOf(object).includes('Mail'))
      watchMailer(declaring(Object.getPrototypeOf(object), 'sendMail'), watch);
  },
};

function watchMailer(prototype: unknown, watch: Watch): void {
  watch.wrapAsStep(prototype, 'sendMail', { seen: 'a mail' }, 'write');
  watch.wrapAsStep(prototype, 'verify', CONNECTING, 'connecting');
}
