// A webhook with a bad signature is its sender's fault. A missing secret or a body that we lost is ours.
import { namesOf, read, readText } from '../../../platform/src/internal.js';
import { byPattern } from '../verdict/table.js';
import type { FullVerdict } from '../verdict/verdict.js';
import { BUSINESS, MISUSE } from '../verdict/verdicts.js';
import { HEADER } from './bad-data.js';

const BAD_SIGNATURE: FullVerdict = { ...BUSINESS, answer: { status: 400 } };

/** Stripe's, that of Svix and Standard Webhooks, OpenAI's and LINE's. */
const CLASSES = new Set([
  'StripeSignatureVerificationError',
  'WebhookVerificationError',
  'InvalidWebhookSignatureError',
  'SignatureValidationFailed',
]);

/** Octokit, Slack's Bolt and Paddle throw a plain `Error`, and so does OpenAI for a missing header. */
const byMessage = byPattern([
  BAD_SIGNATURE,
  [
    /^\[@octokit\/webhooks\] signature does not match/,
    /^Failed to verify authenticity: (?!signingSecret)/,
    /^\[Paddle\] (Invalid webhook signature|Webhook signature verification failed)/,
    /^Missing required header: webhook-/,
  ],
]);

/** A length of zero, or a type for which Nest keeps no raw body. */
const MEANS_NO_RAW_BODY = /^(0$|text\/|multipart\/|application\/(octet-stream|xml))/;

/** Stripe uses its one class for the app's own mistakes too. */
function classifyStripe(error: object, message: string): FullVerdict | undefined {
  if (/^(No webhook secret|Webhook payload must be provided as)/.test(message)) return MISUSE;
  // The sender gave no body, or the app was not created with `rawBody`.
  return message.startsWith('No webhook payload') && read(error, 'header')
    ? { ...BAD_SIGNATURE, isCausedBy: ({ name, text }) => name === HEADER && MEANS_NO_RAW_BODY.test(text) }
    : undefined;
}

/** Bolt and Paddle split the signature without checking that there is one. */
const SPLITS_NO_SIGNATURE =
  /^TypeError: .*\(reading 'split'\)\n.*(@slack.bolt.*verify-request|@paddle.*webhooks-validator)/;

export function recogniseWebhook(error: object): FullVerdict | undefined {
  const message = readText(error, 'message') ?? '';
  if (message.endsWith("'split')") && SPLITS_NO_SIGNATURE.test(readText(error, 'stack') ?? ''))
    return BAD_SIGNATURE;
  if (!namesOf(error).some((name) => CLASSES.has(name))) return byMessage(message);
  return classifyStripe(error, message) ?? BAD_SIGNATURE;
}
