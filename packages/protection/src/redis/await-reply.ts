import type { Protection, Target } from '../adapter/client-adapter.js';

/** A promise for the same reply. That of a read is rejected if the server freezes, and the late reply is dropped. */
export function awaitReply(
  protection: Protection,
  target: Target,
  reply: Promise<unknown>,
  isRead: boolean,
): Promise<unknown> {
  return new Promise((resolve, reject) => {
    const sent = isRead ? protection.track(target, reject) : undefined;
    reply.then(
      (value) => {
        sent?.end();
        protection.noteAnswer(target);
        resolve(value);
      },
      (error: Error) => {
        sent?.end();
        reject(error);
      },
    );
  });
}
