// A value that does not fit its column may be the client's or our own. Each rule says how the client's would look.
import { firstFound, namesOf, read, readText } from '../../../platform/src/internal.js';
import { readDriverMessage } from '../verdict/thrown-value.js';
import type { FullVerdict, Input } from '../verdict/verdict.js';
import { MALFORMED } from '../verdict/verdicts.js';

/** Whether an input fits what the database's message quotes: a value, a length or a column. */
type Test = (input: Input, quoted: string) => boolean;

const simplified = (name: string): string => name.replaceAll(/[_-]/g, '').toLowerCase();

/** A GraphQL query holds its values inside its text. */
const holds: Test = ({ name, text }, value) => {
  const [sent, refused] = [text.trim().toLowerCase(), value.trim().toLowerCase()];
  return (
    sent === refused ||
    (refused.length > 2 && (name === 'query' ? sent.includes(refused) : sent.startsWith(refused)))
  );
};
const isLongerThan: Test = ({ name, text }, length) => name !== HEADER && text.length > Number(length);
const isNamed: Test = ({ name }, column) => simplified(name) === simplified(column);

/** The name of every input that is a header, since none of those is meant for a column. */
export const HEADER = '(header)';

const RULES: readonly (readonly [RegExp, Test])[] = [
  // PostgreSQL
  [/invalid input (?:syntax|value) for [^:]+: "(.*)"/s, holds],
  [/(?:date\/time field value out of range|malformed array literal): "(.*)"/s, holds],
  [/value "(.*)" is out of range for type/s, holds],
  [/value too long for type [a-z ]+\((\d+)\)/, isLongerThan],
  [/invalid byte sequence for encoding "\w+": (0x00)/, ({ text }) => text.includes('\0')],
  [
    /absolute value less than 10\^(\d+)/,
    ({ text }, digits) => Math.abs(Number(text)) >= 10 ** Number(digits),
  ],
  [/(LIMIT|OFFSET) must not be negative/, ({ name, text }) => name !== HEADER && Number(text) <= 0],
  // MySQL and MariaDB
  [/^Incorrect (?!string)\w+ value: '(.*)' for column/s, holds],
  [/(?:Data too long|Out of range value|Data truncated) for column '(.+?)'/, isNamed],
  // Prisma's own words
  [/too long for the column's type\. Column: (\w+)/, isNamed],
  [/Malformed ObjectID: .*? "(.*?)"/s, holds],
  [/Value out of range for the type[^"]*"(.*)"/s, holds],
];

const hasAnyValue = ({ name }: Input): boolean => name !== HEADER;

function testFor(error: object): FullVerdict['isCausedBy'] {
  if (namesOf(error).includes('BSONError'))
    return /24 (character )?hex|UUID string/.test(readText(error, 'message') ?? '') ? hasAnyValue : undefined;
  const isPrisma = readText(error, 'clientVersion') !== undefined;
  if (!isPrisma && !readText(error, 'severity') && !readText(error, 'sqlState')) return undefined;
  const said = [
    readText(read(error, 'meta', 'driverAdapterError', 'cause'), 'originalMessage'),
    readText(error, 'sqlMessage') ?? readDriverMessage(error),
    readText(error, 'detail'),
  ];
  return firstFound(said, (text = '') =>
    firstFound(RULES, ([pattern, test]) => {
      const quoted = pattern.exec(text)?.[1];
      return quoted === undefined ? undefined : (input: Input) => test(input, quoted);
    }),
  );
}

/** The data errors of PostgreSQL, MySQL, MongoDB and Prisma. */
export function recogniseBadData(error: object): FullVerdict | undefined {
  const isCausedBy = testFor(error);
  return isCausedBy && { ...MALFORMED, delivery: 'rejected', isCausedBy };
}
