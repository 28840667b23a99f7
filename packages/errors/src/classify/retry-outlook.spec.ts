import { BusinessException } from '../exceptions/business.exception.js';
import { CircuitOpenException } from '../exceptions/refusal.exception.js';
import { SystemException } from '../exceptions/system.exception.js';
import { classifyFully } from './classify.js';
import { retryOutlookOf } from './retry-outlook.js';

const reset = Object.assign(new Error('read ECONNRESET'), { code: 'ECONNRESET', syscall: 'read' });
const broken = new SystemException('BROKEN', 'It is broken', { retryable: false });
const refusal = new CircuitOpenException('CIRCUIT_OPEN', 'The circuit is open');

it.each([
  ['a lost connection', reset, false, true, 'transient'],
  ['a lost connection after a write', reset, false, false, 'in-doubt'],
  ['a refusal', refusal, false, true, 'refused'],
  ['a refusal after a write', refusal, false, false, 'in-doubt'],
  ['a failure that is not retryable', broken, false, true, 'permanent'],
  ['a failure that a retry policy gave up on', broken, true, true, 'transient'],
  ['a business error', new BusinessException('DECLINED', 'Declined'), true, false, 'permanent'],
])('judges %s', (_title, error, hasSpentRetries, isSafeToRepeat, outlook) => {
  const verdict = classifyFully(error);
  expect(retryOutlookOf({ error, verdict, hasSpentRetries, isSafeToRepeat })).toBe(outlook);
});
