import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import { createTransport } from 'nodemailer';
import { SMTPServer } from 'smtp-server';
import { afterTest } from './fixtures.js';

export interface Mailbox {
  readonly delivered: string[];
  send(to?: string): Promise<unknown>;
  stop(): Promise<void>;
}

/** A real SMTP server. An address such as `550@example.com` is refused with that code. */
export async function startSmtpServer(): Promise<Omit<Mailbox, 'send'> & { readonly port: number }> {
  const delivered: string[] = [];
  const server = new SMTPServer({
    disabledCommands: ['AUTH', 'STARTTLS'],
    disableReverseLookup: true,
    closeTimeout: 1,
    onRcptTo({ address }, _session, done) {
      const responseCode = Number.parseInt(address);
      done(responseCode ? Object.assign(new Error('Not taken'), { responseCode }) : undefined);
    },
    onData(stream, { envelope }, done) {
      stream.resume().on('end', () => {
        delivered.push(envelope.rcptTo[0]!.address);
        done();
      });
    },
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.server.address() as AddressInfo;
  return { port, delivered, stop: () => new Promise((resolve) => server.close(resolve)) };
}

/** That server and nodemailer, until the test ends. */
export async function startMailbox(): Promise<Mailbox> {
  const server = await startSmtpServer();
  const transport = createTransport({ host: '127.0.0.1', port: server.port });
  afterTest(() => server.stop());
  return {
    ...server,
    send: (to = 'ann@example.com') => transport.sendMail({ from: 'shop@example.com', to, text: 'Thanks' }),
  };
}
