import { fork } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { expect, it } from '@jest/globals';
import { afterTest } from '../../../../libs/test-kit/src/fixtures.js';

const SCRIPT = new URL('../../../../build/libs/processes/src/unawaited.js', import.meta.url);
const CODES = ['CIRCUIT_OPEN', 'SERVICE_BUSY', 'SERVICE_BUSY', ...Array(8).fill('TIMEOUT')];
/** The last is that of a scheduled run, which has no request id. */
const ALERTS = [...CODES.map((code) => `${code} order-1`), 'TIMEOUT undefined'];
/** The app throws these in place of ours, with no `cause`. They are left out if it has handlers of its own. */
const REPLACED = Array(2).fill('INTERNAL_ERROR order-1');
const reportOf = (alerts) => ({ status: 200, alerts: alerts.toSorted(), logged: alerts.length, warnings: 1 });
const REPORTS = { none: reportOf([...ALERTS, ...REPLACED]), handlers: reportOf(ALERTS) };

async function run(mode, handlers, ending) {
  const child = fork(SCRIPT, [handlers, ending], {
    execArgv: [`--unhandled-rejections=${mode}`],
    stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
  });
  afterTest(() => child.kill('SIGKILL'));
  const messages = [];
  child.on('message', (message) => messages.push(message));
  const [stderr, [code]] = await Promise.all([text(child.stderr), once(child, 'close')]);
  return { messages, code, stderr };
}

it.each(['throw', 'strict', 'warn-with-error-code'])(
  'in %s mode, our timeouts and refusals that nobody awaits are reported, and Node says nothing',
  async (mode) => {
    expect(await run(mode, 'none', 'nothing')).toEqual({
      messages: [REPORTS.none, 'closed'],
      code: 0,
      stderr: '',
    });
  },
);

it.each([
  ['throw', 'none', 'in a request', [], 1],
  ['throw', 'none', 'in a script', [], 1],
  ['strict', 'none', 'in a request', [], 1],
  ['warn-with-error-code', 'none', 'in a script', ['closed'], 1],
  ['throw', 'handlers', 'in a request', ['unhandledRejection', 'closed'], 0],
  ['strict', 'handlers', 'in a script', ['uncaughtException', 'unhandledRejection', 'closed'], 0],
  ['throw', 'handlers', 'in place of ours', ['unhandledRejection', 'closed'], 0],
  ['warn', 'handlers', 'in a request', ['unhandledRejection', 'closed'], 0],
])(
  "in %s mode, with the app's own: %s, any other rejection %s goes as it would without us",
  async (mode, handlers, ending, after, code) => {
    expect(await run(mode, handlers, ending)).toMatchObject({
      messages: [REPORTS[handlers], ...after],
      code,
    });
  },
);
