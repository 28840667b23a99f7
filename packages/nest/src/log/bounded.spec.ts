import { expect, it } from '@jest/globals';
import { MAX_DETAILS_BYTES, toBoundedJson, toPlainJson } from '../../../errors/src/text/plain-json.js';
import { describeError } from '../../../module/src/index.js';

/** Entities that all refer to each other, which count how often they are read. */
function entities(count, reads) {
  const all = Array.from({ length: count }, (_, id) => ({
    id,
    get friends() {
      reads.count += 1;
      return all;
    },
  }));
  return all;
}

it.each([12, 40])('copies %i entities that refer to each other with little work, each once', (count) => {
  const reads = { count: 0 };
  const { value, isCut } = toBoundedJson(entities(count, reads), MAX_DETAILS_BYTES);
  expect([isCut, value.map(({ id }) => id)]).toEqual([false, Array.from({ length: count }, (_, id) => id)]);
  expect(reads.count).toBeLessThan(10_000);
});

it.each([
  ['a graph', () => Array.from({ length: 30 }).reduce((inner) => ({ left: inner, right: inner }), 1)],
  [
    'a clique',
    () =>
      Array.from({ length: 14 }, (_, id) => ({ id })).map((each, _, all) =>
        Object.assign(each, { friends: [...all] }),
      ),
  ],
  ['a long list', () => Array(1_000_000).fill('item')],
  ['a long text', () => ({ id: 7, text: 'é'.repeat(1_000_000) })],
  ['a buffer', () => ({ file: Buffer.alloc(1_000_000) })],
])('keeps %s within the bound', (_, make) => {
  expect(Buffer.byteLength(JSON.stringify(toPlainJson(make())))).toBeLessThanOrEqual(MAX_DETAILS_BYTES + 100);
});

it('keeps an object that is simply used twice', () => {
  const address = { city: 'Lisbon' };
  expect(toPlainJson({ billing: address, shipping: address, gaps: [1, null] })).toEqual({
    billing: address,
    shipping: address,
    gaps: [1, null],
  });
});

it.each([
  'Authorization: Token CANARY',
  'authorization=ApiKey CANARY',
  'Proxy-Authorization: Digest username=ann, response=CANARY',
  'sent bearer CANARY7 twice',
  'Cookie: theme=dark; session=CANARY',
  'secret_key=CANARY',
  'AWS_SECRET_ACCESS_KEY=CANARY',
  'Endpoint=x;AccountName=shop;AccountKey=CANARY;',
  'SharedAccessKey=CANARY',
  'privateKey: CANARY',
  'password => CANARY',
  '<wsse:Password Type=text>CANARY</wsse:Password>',
  '<Password><![CDATA[CANARY]]></Password>',
  '-----BEGIN RSA PRIVATE KEY-----\nCANARY\n-----END RSA PRIVATE KEY-----',
])('hides the secret in %j', (message) => {
  const cleaned = describeError(new Error(`Request failed: ${message}`)).message;
  expect(cleaned).toMatch(/^Request failed: .*\[hidden\]/);
  expect(cleaned).not.toContain('CANARY');
});

it.each(['The bearer token has expired', 'Missing authorization header', 'duplicate key in the index'])(
  'leaves %j alone',
  (message) => {
    expect(describeError(new Error(message)).message).toBe(message);
  },
);
