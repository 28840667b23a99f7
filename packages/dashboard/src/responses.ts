import { createHash } from 'node:crypto';
import type { ActionResult, DashboardData } from './api/payload.js';
import { PAGE } from './page.generated.js';

/** What Express's response and Fastify's reply have in common. */
export interface Reply {
  header(name: string, value: string): unknown;
  status(code: number): unknown;
  send(body: string): unknown;
}

const hashOf = (source: string): string => `'sha256-${createHash('sha256').update(source).digest('base64')}'`;

const HTML = PAGE.html
  .replace('<!-- style -->', () => `<style>${PAGE.css}</style>`)
  .replace('<!-- script -->', () => `<script type="module">${PAGE.js}</script>`);
const HEADERS = {
  'content-security-policy': `default-src 'none'; connect-src 'self'; img-src data:; style-src ${hashOf(PAGE.css)}; script-src ${hashOf(PAGE.js)}; frame-ancestors 'none'`,
  'cache-control': 'no-store',
  'x-content-type-options': 'nosniff',
};

export const sendPage = (reply: Reply): void => send(reply, 'text/html', HTML);

export const sendJson = (reply: Reply, body: DashboardData | ActionResult): void =>
  send(reply, 'application/json', JSON.stringify(body));

/** Writes the response directly, so that no interceptor of the app wraps it. */
function send(reply: Reply, type: string, body: string): void {
  for (const [name, value] of Object.entries({ ...HEADERS, 'content-type': `${type}; charset=utf-8` }))
    reply.header(name, value);
  reply.send(body);
}
