import { createTransport } from 'nodemailer';
import { startSmtpServer } from '../test-kit/src/mail.js';

export const mailClients = {
  names: ['nodemailer', "nodemailer's pool"],
  async start(atEnd, { deadPort }) {
    const server = await startSmtpServer();
    atEnd(() => server.stop());
    const through = (options) => {
      const [up, down] = [server.port, deadPort].map((port) =>
        createTransport({ host: '127.0.0.1', port, ...options }),
      );
      atEnd(() => [up.close(), down.close()]);
      const mail = (id) => ({ from: 'shop@example.com', to: `${id}@example.com`, text: 'Thanks' });
      return {
        write: (id) => up.sendMail(mail(id)),
        arrived: () => server.delivered.map((address) => address.split('@')[0]),
        refused: () => down.sendMail(mail('never')),
      };
    };
    return {
      nodemailer: through({}),
      "nodemailer's pool": through({ pool: true, maxConnections: 4, maxRequeues: 0 }),
    };
  },
};
