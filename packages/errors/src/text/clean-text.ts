export const HIDDEN = '[hidden]';

export type Rule = readonly [pattern: RegExp, replacement: string];

const SECRET_NAME = String.raw`[\w-]{0,30}(?:password|passphrase|passwd|pwd|secret|token|(?:api|secret|access|account|private|signing|encryption|license|subscription)[ _-]?key|signature|authorization|cookie|credentials?)(?:[_-]?(?:key|id|value|hash))?(?: provided)?`;

const RULES: readonly Rule[] = [
  // A URL keeps its host and path. A password may itself hold "@" or "/".
  [/(\w:\/\/)[^\s/:@]*(?::(?!\d+[/?])\S*)?@/g, `$1${HIDDEN}@`],
  [/(\/[^\s?#]{0,200})[?#]\S+/g, `$1?${HIDDEN}`],
  // Webhooks and bots keep their key in the path.
  [/(\w:\/\/\S{1,200}\/)(?=[\w:]*\d)(?=[\w:]*[A-Z])[\w:-]{24,}/g, `$1${HIDDEN}`],
  // Any scheme may come first, and a header may hold several cookies or parameters.
  [
    /\b((?:proxy-)?authorization ?[=:] ?)(?!Bearer |Basic )(?:[\w-]+ +)?[^\s,]+(?:, ?[\w-]+=[^\s,]+)*/gi,
    `$1${HIDDEN}`,
  ],
  [/\b(cookies? ?[=:] ?)[^\s;]+(?:; ?[^\s;]+)*/gi, `$1${HIDDEN}`],
  [/\b(Basic|[Bb]earer|BEARER) (?![a-z]{1,15}\b(?![\w.~+/=-]))[\w.~+/=-]+/g, `$1 ${HIDDEN}`],
  [
    new RegExp(String.raw`(<(?:\w+:)?${SECRET_NAME}(?: [^>]{0,200})?>)(?:<!\[CDATA\[.*?\]\]>|[^<]+)`, 'gi'),
    `$1${HIDDEN}`,
  ],
  [/-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*(-----END [A-Z ]*-----)?/g, HIDDEN],
  [
    new RegExp(String.raw`\b(${SECRET_NAME})( ?(?:=>|[=:]) ?)(?! ?\[hidden\]|Bearer |Basic )[^\s,;&]+`, 'gi'),
    `$1$2${HIDDEN}`,
  ],
  [/\b(?:[sr]k_(?:live|test)_|sk-|whsec_|gh[pousr]_|xox[abps]-|AKIA|ASIA|AIza|eyJ)[\w*.-]{12,}/g, HIDDEN],
];

export function applyRules(text: string, rules: readonly Rule[]): string {
  return rules.reduce((cleaned, [pattern, replacement]) => cleaned.replace(pattern, replacement), text);
}

/** Hides credentials and queries, and keeps the text on one line so that it cannot forge a log entry. */
export function cleanText(text: string): string {
  return applyRules(text, RULES).replaceAll(/[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu, (character) =>
    character === '\n'
      ? String.raw`\n`
      : String.raw`\u` + character.charCodeAt(0).toString(16).padStart(4, '0'),
  );
}
